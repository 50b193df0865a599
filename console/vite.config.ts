import react from "@vitejs/plugin-react";
import { defineConfig } from "vite";

const server = process.env.DROVER_URL ?? "http://127.0.0.1:7474";

export default defineConfig({
  // Relative links work under whatever path a reverse proxy gives the console.
  base: "./",
  plugins: [react()],
  // The page's policy lets no font load from a data URL.
  build: { assetsInlineLimit: 0, reportCompressedSize: false, chunkSizeWarningLimit: 1000, license: true },
  // Passing the Host header on makes the page and the server one origin.
  server: { proxy: { "^/(drover/)?v1/": { target: server, changeOrigin: false } } },
});
