/** A browser has no clipboard API for a page that comes over plain HTTP from another machine, so Copy would do nothing. */
export function provideClipboard(): void {
  if (!("clipboard" in navigator)) Object.assign(navigator, { clipboard: { writeText } });
}

async function writeText(text: string): Promise<void> {
  const put = (event: ClipboardEvent) => {
    event.clipboardData?.setData("text/plain", text);
    event.preventDefault();
  };
  document.addEventListener("copy", put);
  const isDone = document.execCommand("copy");
  document.removeEventListener("copy", put);
  if (!isDone) throw new Error("The browser would not copy.");
}
