/** Decides what a server takes on. */
export interface Admission extends AsyncDisposable {}
