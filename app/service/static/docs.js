// Without `validatorUrl: null`, Swagger UI would send the address of the spec to an online validator.
SwaggerUIBundle({ url: "openapi.json", dom_id: "#docs", validatorUrl: null, tryItOutEnabled: true });
