/** Saves a reply as a file. A plain link would lack the sign-in's token, and could show the content as a page. */
export async function download(response: Promise<Response>, name: string): Promise<void> {
  const content = new Blob([await (await response).blob()], { type: "application/octet-stream" });
  const href = URL.createObjectURL(content);
  Object.assign(document.createElement("a"), { href, download: name }).click();
  URL.revokeObjectURL(href);
}
