export const $ = (id) => document.getElementById(id);

/** Strings become text nodes, never markup. Falsy children are left out. */
export function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children.filter(Boolean));
  return node;
}

export const number = (value) => value.toLocaleString("en");
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

export function showError(error) {
  $("error").textContent = error.message;
  $("error").scrollIntoView({ block: "nearest" });
}

/** An event handler that replaces the default action and shows its own failure. */
export function action(work) {
  return async (event) => {
    event?.preventDefault();
    $("error").textContent = "";
    try {
      await work();
    } catch (error) {
      showError(error);
    }
  };
}

export async function whileDisabled(button, work) {
  button.disabled = true;
  try {
    return await work();
  } finally {
    button.disabled = false;
  }
}
