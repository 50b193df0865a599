import { useEffect, useMemo, useRef, useState } from "react";

/** Nearer than this to the bottom counts as being there. */
const slackPx = 8;
/** A scroll this soon after one of these is the reader's. */
const gestures = ["wheel", "touchmove", "keydown", "pointerdown"];
const gestureMs = 500;

function placeOf({ scrollTop: top, scrollHeight, clientHeight, clientWidth: width }: HTMLElement) {
  return { top, end: scrollHeight - clientHeight, width, height: clientHeight };
}

type Place = ReturnType<typeof placeOf>;

/**
 * A list that is laid out anew moves by itself, which says nothing of the reader's wish. But it goes up by about as much
 * as it has shrunk, so a screen more than that is the reader's doing, as when the browser finds a word in the page.
 */
export function hasReaderGoneUp(before: Place, now: Place, hasGesture: boolean): boolean {
  const upPx = before.top - now.top;
  if (hasGesture) return upPx > 1;
  if (now.width !== before.width) return false;
  return upPx > (now.end === before.end ? 1 : Math.max(before.end - now.end, 0) + now.height);
}

/** Keeps a list at its bottom as it grows, until the reader scrolls up or unfolds something. */
export function useFollowing() {
  const [scroller, setScroller] = useState<HTMLElement | null>(null);
  const [isFollowing, setShown] = useState(true);
  const seen = useRef({ isFollowing: true, top: 0, end: 0, width: 0, height: 0, gestureAt: -Infinity });

  const actions = useMemo(() => {
    const note = (isFollowing: boolean) => {
      seen.current = { ...seen.current, ...(scroller && placeOf(scroller)), isFollowing };
      setShown(isFollowing);
    };
    const onScroll = () => {
      if (!scroller) return;
      const [now, before] = [placeOf(scroller), seen.current];
      const hasGoneUp = hasReaderGoneUp(before, now, performance.now() - before.gestureAt < gestureMs);
      note(now.end - now.top < slackPx || (before.isFollowing && !hasGoneUp));
    };
    const follow = () => {
      scroller?.scrollTo({ top: scroller.scrollHeight });
      note(true);
    };
    const onResize = () => {
      onScroll();
      if (seen.current.isFollowing) follow();
    };
    /** The list makes up for rows that change height by scrolling. That would leave the bottom, and pass for the reader. */
    const scrollBy = (shift: ScrollToOptions) => {
      onResize();
      if (!seen.current.isFollowing) scroller?.scrollTo({ top: scroller.scrollTop + (shift.top ?? 0) });
    };
    const onClick = ({ target }: Event) => {
      if (target instanceof Element && target.closest("[aria-expanded=false]")) note(false);
    };
    /** Pressing a button or typing in a row, as to approve a call, is no wish to scroll. */
    const onGesture = ({ type, target }: Event) => {
      if (target === scroller || type === "wheel" || type === "touchmove") seen.current.gestureAt = performance.now();
    };
    return { follow, onResize, onScroll, scrollBy, onClick, onGesture };
  }, [scroller]);

  useEffect(() => {
    if (!scroller) return undefined;
    const leaving = new AbortController();
    // Capturing sees a scroll before the list does, which then draws other rows and changes its height.
    const options = { signal: leaving.signal, passive: true, capture: true };
    const observer = new ResizeObserver(actions.onResize);
    // The list tells of its height before it has drawn it.
    for (const box of [scroller, ...scroller.querySelectorAll(":scope > * > *")])
      observer.observe(box, { box: "border-box" });
    Object.assign(scroller, { scrollBy: actions.scrollBy });
    scroller.addEventListener("scroll", actions.onScroll, options);
    scroller.addEventListener("click", actions.onClick, options);
    for (const gesture of gestures) scroller.addEventListener(gesture, actions.onGesture, options);
    return () => {
      observer.disconnect();
      leaving.abort();
    };
  }, [scroller, actions]);

  return { isFollowing, follow: actions.follow, onResize: actions.onResize, setScroller };
}
