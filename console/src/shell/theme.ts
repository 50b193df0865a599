import { type CSSVariablesResolver, createTheme } from "@mantine/core";

export const theme = createTheme({
  fontFamily: "'Inter Variable', system-ui, sans-serif",
  fontFamilyMonospace: "'JetBrains Mono Variable', ui-monospace, monospace",
  primaryColor: "pine",
  primaryShade: 7,
  defaultRadius: "md",
  respectReducedMotion: true,
  cursorType: "pointer",
  colors: {
    pine: [
      "#f0fdfa",
      "#ccfbf1",
      "#99f6e4",
      "#5eead4",
      "#2dd4bf",
      "#14b8a6",
      "#0d9488",
      "#0f766e",
      "#115e59",
      "#134e4a",
    ],
    dark: [
      "#e4e7eb",
      "#c3c8cf",
      "#9aa2ad",
      "#6b7480",
      "#343a43",
      "#282d35",
      "#1e2228",
      "#16191e",
      "#111317",
      "#0b0c0f",
    ],
  },
  headings: {
    fontWeight: "600",
    sizes: { h1: { fontSize: "1.375rem" }, h2: { fontSize: "1.0625rem" }, h3: { fontSize: "0.9375rem" } },
  },
  components: {
    Badge: { defaultProps: { variant: "light", radius: "sm", tt: "none", fw: 600 } },
    Paper: { defaultProps: { withBorder: true } },
    Menu: { defaultProps: { withInitialFocusPlaceholder: false } },
    Modal: { defaultProps: { closeButtonProps: { "aria-label": "Close" } } },
    Drawer: { defaultProps: { closeButtonProps: { "aria-label": "Close" } } },
    Notification: { defaultProps: { closeButtonProps: { "aria-label": "Dismiss" } } },
    Tooltip: { defaultProps: { events: { hover: true, focus: true, touch: false } } },
  },
});

/** Text in these colours, and white on them, has a contrast of at least 4.5. The library's own shades fall short. */
const strong = { red: "#b42318", orange: "#9a3412", yellow: "#854d0e", green: "#166534", blue: "#1d4ed8" };

const shades = (suffixes: string[]) =>
  Object.fromEntries(
    Object.entries(strong).flatMap(([name, value]) =>
      suffixes.map((each) => [`--mantine-color-${name}-${each}`, value]),
    ),
  );

/** On a dark ground a state is a faint tint under bright text. The library's are solid, and its gray is the ground's own. */
const tints = Object.fromEntries(
  Object.keys(strong).flatMap((name) => {
    const tint = (percent: number) =>
      `color-mix(in srgb, var(--mantine-color-${name}-6) ${percent}%, var(--mantine-color-body))`;
    return [
      [`--mantine-color-${name}-light`, tint(14)],
      [`--mantine-color-${name}-light-hover`, tint(22)],
      [`--mantine-color-${name}-light-color`, `var(--mantine-color-${name}-3)`],
    ];
  }),
);

export const colours: CSSVariablesResolver = () => ({
  variables: {},
  light: {
    ...shades(["light-color", "text", "filled", "outline"]),
    "--mantine-color-dimmed": "#5b6470",
    "--mantine-color-placeholder": "#6b7480",
    "--mantine-color-error": strong.red,
    "--mantine-color-anchor": "var(--mantine-color-pine-7)",
    "--surface": "#f7f8f9",
  },
  dark: {
    ...shades(["filled"]),
    ...tints,
    "--mantine-color-gray-light": "var(--mantine-color-dark-5)",
    "--mantine-color-gray-light-hover": "var(--mantine-color-dark-4)",
    "--mantine-color-gray-light-color": "var(--mantine-color-dark-1)",
    "--mantine-color-placeholder": "#8b94a0",
    "--mantine-color-error": "var(--mantine-color-red-4)",
    "--surface": "var(--mantine-color-dark-8)",
  },
});
