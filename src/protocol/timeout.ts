/**
 * In place of `AbortSignal.timeout`. Node 24 never frees a signal that `AbortSignal.any` has made from one of those, once it
 * is given to `AbortSignal.any` again, as happens to each guarded request. That costs most of a kilobyte a time.
 */
export function timeoutSignal(ms: number): AbortSignal {
  const controller = new AbortController();
  const abort = () => controller.abort(new DOMException("The operation was aborted due to timeout", "TimeoutError"));
  setTimeout(abort, ms).unref();
  return controller.signal;
}
