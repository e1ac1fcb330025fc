// Describes elements, and brings the page into line with a description while touching as little as it can, so that a
// refresh keeps focus, typing, selection and scrolling. Text only ever becomes a text node.

/** @typedef {Record<string, string | number | boolean | null | undefined | ((event: any) => unknown)>} Props */
/**
 * A function is called anew at each drawing.
 * @typedef {View | string | number | boolean | null | undefined | Child[] | (() => Child)} Child
 */

export class View {
  /** @param {string} selector @param {Props} props @param {Child[]} children */
  constructor(selector, props, children) {
    this.selector = selector;
    this.props = props;
    this.children = children;
    /** An element is only reused for a view of the same identity. */
    this.identity = `${selector} ${props.key ?? ""}`;
  }
}

/**
 * @param {string} selector A tag and its fixed classes, such as `a.button.small`.
 * @param {Props | Child} [first] Attributes, handlers such as `onclick`, and a `key`; or else the first child.
 * @param {Child[]} children
 */
export function h(selector, first, ...children) {
  const isProps = typeof first === "object" && first !== null && !(first instanceof View) && !Array.isArray(first);
  return isProps ? new View(selector, first, children) : new View(selector, {}, [first, ...children]);
}

/** @type {WeakMap<Node, View>} */
const drawn = new WeakMap();

/** @param {Child} child @returns {(View | string)[]} */
function flatten(child) {
  if (typeof child === "function") return flatten(child());
  if (Array.isArray(child)) return child.flatMap(flatten);
  if (child === null || child === undefined || child === "" || typeof child === "boolean") return [];
  return [child instanceof View ? child : String(child)];
}

/** Makes the content of `parent` what `content` describes. @param {Element} parent @param {Child} content */
export function draw(parent, content) {
  const spare = Map.groupBy([...parent.childNodes].reverse(), (node) => drawn.get(node)?.identity ?? "");
  const wanted = flatten(content).map((view) => {
    const node = spare.get(view instanceof View ? view.identity : "")?.pop() ?? create(parent, view);
    return { view, node };
  });
  // Removing comes first, since an element that is moved loses the focus.
  for (const nodes of spare.values()) nodes.forEach((node) => node.remove());
  let next = parent.firstChild;
  for (const { view, node } of wanted) {
    if (view instanceof View) update(/** @type {Element} */ (node), view);
    else if (node.nodeValue !== view) node.nodeValue = view;
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/** @param {Element} parent @param {View | string} view @returns {ChildNode} */
function create(parent, view) {
  if (!(view instanceof View)) return document.createTextNode(view);
  const [tag] = view.selector.split(".");
  return document.createElementNS(tag === "svg" ? "http://www.w3.org/2000/svg" : parent.namespaceURI, tag);
}

/** @param {Element} element @param {View} view */
function update(element, view) {
  const before = drawn.get(element)?.props ?? {};
  drawn.set(element, view);
  // A select needs its options before its value.
  draw(element, view.children);
  const classes = [...view.selector.split(".").slice(1), view.props.class].filter(Boolean).join(" ");
  if (classes !== (element.getAttribute("class") ?? "")) element.setAttribute("class", classes);
  for (const name of Object.keys({ ...before, ...view.props })) {
    const value = view.props[name];
    if (value === before[name] || name === "key" || name === "class") continue;
    // A handler that happened to return `false` would cancel its event.
    if (name.startsWith("on"))
      Reflect.set(
        element,
        name,
        typeof value === "function" ? (/** @type {Event} */ event) => void value(event) : null,
      );
    else if (name === "checked") Reflect.set(element, name, value);
    else if (name === "value") setValue(element, before.value, value);
    else if (value === false || value === null || value === undefined) element.removeAttribute(name);
    else element.setAttribute(name, value === true ? "" : String(value));
  }
}

/** What the user has typed is never replaced. @param {Element} element @param {unknown} before @param {unknown} value */
function setValue(element, before, value) {
  const isUntouched = before === undefined || String(Reflect.get(element, "value")) === String(before);
  if (isUntouched) Reflect.set(element, "value", value ?? "");
}

/** @param {string} selector */
export function find(selector) {
  return /** @type {HTMLElement | null} */ (document.querySelector(selector));
}
