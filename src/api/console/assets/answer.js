// Fills `#answer` from the events of `answer.rs`, and goes on from the last of them after any break.

/**
 * @typedef {{ type: "text", index: number, part: number, kind: string, text: string }} TextChange
 * @typedef {{ type: "markup", index: number, html: string }} MarkupChange
 */

/** Text goes into pieces of about this length, so that the browser lays out only those in view. */
const PIECE = 8000;

/** @type {Map<number, { element: Element, part?: number }>} */
const blocks = new Map();

/**
 * @param {string} tag
 * @param {string} className
 * @param {(Node | string)[]} children
 */
function create(tag, className, ...children) {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...children);
  return element;
}

/**
 * @param {HTMLElement} answer
 * @param {TextChange} change
 */
function addText(answer, { index, part, kind, text }) {
  let block = blocks.get(index);
  if (!block) {
    const element =
      kind === "reasoning" ? create("details", kind, create("summary", "", "Reasoning")) : create("div", kind);
    element.toggleAttribute("open", kind === "reasoning");
    block = { element: answer.appendChild(element), part };
    blocks.set(index, block);
  }
  const isNewThought = kind === "reasoning" && block.part !== part;
  block.part = part;
  append(block.element, isNewThought ? `\n\n${text}` : text);
}

/**
 * @param {Element} block
 * @param {string} text
 */
function append(block, text) {
  let piece = block.lastElementChild?.matches(".text") ? block.lastElementChild.firstChild : null;
  let rest = text;
  while (rest) {
    if (!(piece instanceof Text)) piece = block.appendChild(create("div", "text piece")).appendChild(new Text());
    const end = endOfPiece(/** @type {Text} */ (piece).length, rest);
    /** @type {Text} */ (piece).appendData(rest.slice(0, end));
    rest = rest.slice(end);
    piece = null;
  }
}

/**
 * How much of `text` goes into a piece that has `length`. A piece ends its line, so it ends at a
 * line break if one comes soon enough, or else at a space, or else anywhere.
 * @param {number} length
 * @param {string} text
 */
function endOfPiece(length, text) {
  const room = (/** @type {number} */ pieces) => Math.max(0, pieces * PIECE - length);
  const lineBreak = text.slice(0, room(2)).indexOf("\n", room(1));
  if (lineBreak >= 0) return lineBreak + 1;
  const space = text.slice(0, room(3)).indexOf(" ", room(2));
  if (space >= 0) return space + 1;
  const isInPair = (text.codePointAt(room(3) - 1) ?? 0) > 0xffff;
  return room(3) + Number(isInPair);
}

/**
 * The service has escaped all text in `html`.
 * @param {HTMLElement} answer
 * @param {MarkupChange} change
 */
function setMarkup(answer, { index, html }) {
  const element = create("div", "", ...new DOMParser().parseFromString(html, "text/html").body.childNodes);
  const earlier = blocks.get(index)?.element;
  if (earlier) earlier.replaceWith(element);
  else answer.append(element);
  blocks.set(index, { element });
}

/**
 * @param {HTMLElement} answer
 * @param {string} after
 */
function follow(answer, after) {
  const events = new EventSource(`${answer.dataset.url}?after=${after}`);
  let last = after;
  events.onmessage = ({ data, lastEventId }) => {
    // The box follows a live answer until its reader scrolls up.
    const isAtEnd = answer.scrollHeight - answer.scrollTop - answer.clientHeight < 40;
    const follows = isAtEnd && document.getElementById("cancel") !== null;
    for (const change of JSON.parse(data)) {
      if (change.type === "text") addText(answer, change);
      else setMarkup(answer, change);
    }
    last = lastEventId;
    if (follows) answer.scrollTop = answer.scrollHeight;
  };
  events.addEventListener("end", () => {
    events.close();
    answer.setAttribute("aria-busy", "false");
  });
  // The browser would give up at the first error status, which a proxy sends while the service restarts.
  events.onerror = () => {
    events.close();
    setTimeout(() => follow(answer, last), 1000);
  };
}

const answer = document.getElementById("answer");
if (answer) follow(answer, "0");
