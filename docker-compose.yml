name: cuilink

x-confined: &confined
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  tmpfs: [/tmp]

x-cpu: &cpu
  <<: *confined
  build: {context: ., target: cpu}
  init: true

x-gpu: &gpu
  build: {context: ., target: gpu}
  deploy:
    resources:
      reservations:
        devices: [{driver: nvidia, count: 1, capabilities: [gpu]}]

x-server: &server
  <<: *cpu
  restart: unless-stopped
  stop_grace_period: 70s
  volumes: ["cache:/cache", "indexes:/indexes:ro", "synonyms:/synonyms"]
  environment:
    # Every port is published on loopback. Set CUILINK_API_KEYS before you publish one further.
    CUILINK_NO_AUTH: "1"
    CUILINK_ALLOWED_HOSTS: cuilink,cuilink-gpu,replica-1,replica-2,nginx,${CUILINK_ALLOWED_HOSTS:-}
    # These come from the shell or from .env, and are otherwise unset.
    CUILINK_API_KEYS:
    CUILINK_INDEX:
    CUILINK_SYNONYMS:
    CUILINK_WORKERS:
    CUILINK_LLM_BASE_URL:
    CUILINK_LLM_MODEL:
    CUILINK_LLM_API_KEY:
    CUILINK_LLM_TIMEOUT:
    HF_HUB_OFFLINE:
    OMP_NUM_THREADS:

x-indexer: &indexer
  <<: *cpu
  # The index is a folder inside the volume, because a mount point cannot be replaced.
  entrypoint: [cuilink, build, /umls, --out, /indexes/current]
  healthcheck: {disable: true}
  volumes:
    - cache:/cache
    - indexes:/indexes
    - {type: bind, source: "${UMLS:-./umls}", target: /umls, read_only: true, bind: {create_host_path: false}}

services:
  cuilink:
    <<: *server
    ports: ["127.0.0.1:8000:8000"]

  cuilink-gpu:
    <<: [*gpu, *server]
    profiles: [gpu]
    ports: ["127.0.0.1:8001:8000"]

  indexer:
    <<: *indexer
    profiles: [indexer]

  indexer-gpu:
    <<: [*gpu, *indexer]
    profiles: [indexer-gpu]

  ollama:
    image: ollama/ollama
    profiles: [ollama]
    restart: unless-stopped
    volumes: ["ollama:/root/.ollama"]

  replica-1:
    <<: *server
    profiles: [replicas]

  replica-2:
    <<: *server
    profiles: [replicas]

  nginx:
    <<: *confined
    image: nginxinc/nginx-unprivileged:stable-alpine
    profiles: [replicas]
    restart: unless-stopped
    read_only: true
    stop_grace_period: 70s
    ports: ["127.0.0.1:8080:8080"]
    volumes: ["./docker/nginx.conf:/etc/nginx/nginx.conf:ro"]
    # nginx looks up the replicas' addresses once, so it restarts with them.
    depends_on:
      replica-1: {condition: service_healthy, restart: true}
      replica-2: {condition: service_healthy, restart: true}

volumes:
  cache:
  indexes:
  synonyms:
  ollama:
