// Makes elements. Strings become text nodes, so nothing from a run is ever parsed as markup.

/** @type {(child: Child) => (Node | string)[]} */
export function nodesOf(child) {
  if (Array.isArray(child)) return child.flatMap(nodesOf);
  return child ? [child] : [];
}

/**
 * `spec` is a tag with its classes, such as "p.soft".
 * @type {(spec: string, ...children: Child[]) => HTMLElement}
 */
export function el(spec, ...children) {
  const [tag, ...classes] = spec.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes);
  for (const child of nodesOf(children)) node.append(child);
  return node;
}

/**
 * @template {Element} T
 * @param {T} node
 * @param {Record<string, string | number>} attributes
 */
export function attributed(node, attributes) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, String(value));
  return node;
}

/** @type {(spec: string, text: Child, action: () => void) => HTMLElement} */
export function button(spec, text, action) {
  const node = attributed(el(spec, text), { type: "button" });
  node.addEventListener("click", action);
  return node;
}

/**
 * The content is made on first opening, so that a large page stays quick.
 * @type {(title: Child, content: () => Child) => HTMLElement}
 */
export function fold(title, content) {
  const node = el("details.fold", el("summary", title));
  node.addEventListener("toggle", () => node.append(el("div", content())), { once: true });
  return node;
}

/** @type {(text: Child) => HTMLElement} */
export const soft = (text) => el("p.soft", text);

/** @type {(number: number, noun: string) => string} */
export const counted = (number, noun) =>
  `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
