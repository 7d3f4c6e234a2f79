// All text reaches the page through here, as text nodes. The page's policy forbids parsing a string as HTML.

export function element(name, attributes = {}, ...children) {
  const made = document.createElement(name);
  for (const [key, value] of Object.entries(attributes)) {
    if (typeof value === "function") made.addEventListener(key, value);
    else made.setAttribute(key, value);
  }
  made.append(...children.flat(Infinity).filter(Boolean));
  return made;
}

const TONES = {
  Ready: "good", Current: "good",
  Progressing: "busy", InProgress: "busy",
  Waiting: "wait", Deleting: "wait", Terminating: "wait",
  Failed: "bad", NotFound: "bad", NotReady: "bad",
};

export const toneOf = (state) => TONES[state] ?? "idle";

export const stateLabel = (state) => element("span", { class: `state ${toneOf(state)}` }, state);

export const badgeLabels = (badges) => badges.map((badge) => element("span", { class: "badge" }, badge));

export const shortRevision = (text) => text.replace(/\b(sha\d+|blake3):([0-9a-f]{8})[0-9a-f]{24,}/g, "$1:$2");

const UNITS = [["d", 86400], ["h", 3600], ["m", 60]];

function ago(time) {
  const seconds = Math.max(0, (Date.now() - Date.parse(time)) / 1000);
  const [unit, size] = UNITS.find(([, size]) => seconds >= size) ?? ["s", 1];
  return `${Math.floor(seconds / size)}${unit} ago`;
}

export const timeLabel = (time) => time && element("time", { datetime: time, title: time, class: "faint" }, ago(time));

setInterval(() => document.querySelectorAll("time").forEach((time) => (time.textContent = ago(time.dateTime))), 5000);

/** Returns a function that has `work` done before the next frame, once however often it is called. */
export function oncePerFrame(work) {
  let asked = false;
  return () => {
    if (asked) return;
    asked = true;
    requestAnimationFrame(() => {
      asked = false;
      work();
    });
  };
}
