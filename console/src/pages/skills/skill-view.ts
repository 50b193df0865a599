import type { ItemOf } from "drover/client";

export const skillsPage = { to: "/skills", label: "Skills" };

/** The routes answer older SDKs, which ask for it, in another form. */
export function nameOf(skill: ItemOf<"/v1/skills">): string {
  return "display_name" in skill ? skill.display_name : skill.display_title;
}
