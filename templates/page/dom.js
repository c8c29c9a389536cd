// The only way in which the pages build elements. Strings become text nodes, never markup.

/** el("a", { href, onclick }, "text", child, [more]). Attributes are optional; null and false are skipped. */
export function el(tag, ...parts) {
  const node = document.createElement(tag);
  const attributes = parts[0]?.constructor === Object ? parts.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value != null && value !== false) node.setAttribute(name, value === true ? "" : value);
  }
  return fill(node, parts);
}

/** Replaces a node's children. */
export function fill(node, ...children) {
  const fragment = document.createDocumentFragment();
  for (const child of children.flat(Infinity)) {
    if (child != null && child !== false) fragment.append(child);
  }
  node.replaceChildren(fragment);
  return node;
}
