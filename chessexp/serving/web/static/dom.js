// Building the page. Text reaches it only as text nodes, never as markup.

/** What the server says of its player, and the limits of the controls. */
export const facts = JSON.parse(document.body.dataset.facts);

export const byId = (id) => document.getElementById(id);

export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(Boolean));
  return made;
}

/** Show `text` in the element, or hide the element if there is none. */
export function showText(target, text) {
  target.hidden = !text;
  target.textContent = text ?? "";
}

const drawn = new WeakMap();

/** Fill `target` from `build`, unless it shows `content` already: that would drop focus and clicks. */
export function redraw(target, content, build) {
  const key = JSON.stringify(content);
  if (drawn.get(target) === key) return;
  drawn.set(target, key);
  target.replaceChildren(...build().filter(Boolean));
}
