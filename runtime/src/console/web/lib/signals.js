// How any part asks the application to draw again or to load again, without importing it.

export const signals = new EventTarget();

/** Draws the page again from what has been loaded. */
export const redraw = () => void signals.dispatchEvent(new Event("redraw"));

/** Loads the page's data again, and draws it. */
export const refresh = () => void signals.dispatchEvent(new Event("refresh"));
