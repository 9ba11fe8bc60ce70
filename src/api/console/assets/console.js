// Keeps a page current. It fetches the address that `#refresh` names, and renews each element that has `data-live`.

/**
 * What each live element last got from the service. The element itself changes as it is used.
 * @type {Map<string, string>}
 */
const latest = new Map([...document.querySelectorAll("[data-live]")].map((it) => [it.id, it.outerHTML]));

/**
 * Whether someone is typing in `region` or has selected some of its text.
 * @param {Element} region
 */
function isInUse(region) {
  const selection = getSelection();
  const isSelected = selection?.isCollapsed === false && selection.containsNode(region, true);
  return isSelected || region.querySelector("input:focus, :active") !== null;
}

/** @param {Element} fresh */
function renew(fresh) {
  const region = document.getElementById(fresh.id);
  if (!region || latest.get(fresh.id) === fresh.outerHTML || isInUse(region)) return;
  latest.set(fresh.id, fresh.outerHTML);
  const focused = region.contains(document.activeElement) ? document.activeElement : null;
  region.replaceWith(fresh);
  // The keyboard stays on the same link or button, wherever that is now.
  for (const control of fresh.querySelectorAll("a, button")) {
    if (control instanceof HTMLElement && control.isEqualNode(focused)) {
      control.focus({ preventScroll: true });
      break;
    }
  }
}

/**
 * Returns whether the service has answered.
 * @param {string} url
 */
async function refresh(url) {
  const response = await fetch(url, { signal: AbortSignal.timeout(15_000) });
  if (response.status >= 500) return false;
  if (response.redirected || !response.ok) {
    // The page itself will say what has changed: the key, or that the run is gone.
    location.reload();
    return true;
  }
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  page.querySelectorAll("[data-live]").forEach(renew);
  return true;
}

async function keepCurrent() {
  for (;;) {
    const { url, period } = document.getElementById("refresh")?.dataset ?? {};
    if (!url) return;
    await new Promise((resolve) => setTimeout(resolve, Number(period)));
    if (document.hidden) continue;
    const hasAnswered = await refresh(url).catch(() => false);
    document.getElementById("offline")?.toggleAttribute("hidden", hasAnswered);
  }
}

keepCurrent();
