/** Addresses of steps in a timeline. */

export const stepPath = (session: string, event: string) => `/sessions/${session}/timeline?at=${event}`;
export const originPath = (origin: { session_id: string; event_id: string }) =>
  stepPath(origin.session_id, origin.event_id);
