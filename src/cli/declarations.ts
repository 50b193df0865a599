import { createReadStream, globSync, statSync } from "node:fs";
import { join, resolve } from "node:path";
import { readDocuments, type YamlNode } from "../config/yaml.ts";
import { type Declared, declared } from "../protocol/apply.ts";
import { OperatorError } from "../protocol/errors.ts";
import { limits } from "../protocol/limits.ts";

/** An agent or an environment, and the place in a file that declares it. */
export interface Declaration {
  readonly resource: Declared;
  readonly node: YamlNode;
}

/** Reads every file, even after a mistake, so that one run names the first mistake of each declaration. */
export async function readDeclarations(paths: readonly string[]): Promise<Declaration[]> {
  const declarations: Declaration[] = [];
  const complaints: string[] = [];
  const heeding = async (step: () => void | Promise<void>) => {
    try {
      await step();
    } catch (error) {
      if (!(error instanceof OperatorError)) throw error;
      complaints.push(error.message);
    }
  };
  const declare = (node: YamlNode) => {
    const resource = node.parse(declared);
    const key = resource.id ? "id" : "name";
    const twin = declarations.find(
      (other) => other.resource.type === resource.type && other.resource[key] === resource[key],
    );
    if (twin) throw node.complaint({ path: [key], message: `is also declared in ${twin.node.placeOf([key])}` });
    declarations.push({ resource, node });
  };

  for (const file of new Map(paths.flatMap(filesAt).map((path) => [resolve(path), path])).values()) {
    await heeding(async () => {
      const [name, source] = file === "-" ? ["standard input", process.stdin] : [file, createReadStream(file)];
      const nodes = (await readDocuments(name, source, { keepsNull: true })).flatMap((document) => document.items());
      if (nodes.length === 0) throw new OperatorError(`${name}: it declares no agent and no environment.`);
      if (declarations.length + nodes.length > limits.appliedResourcesMax)
        throw new OperatorError(
          `${name}: at most ${limits.appliedResourcesMax} agents and environments can be applied at once.`,
        );
      for (const node of nodes) await heeding(() => declare(node));
    });
  }
  if (complaints.length > 0) throw new OperatorError(complaints.join("\n"));
  return declarations;
}

function filesAt(path: string): string[] {
  if (path === "-" || !statSync(path, { throwIfNoEntry: false })?.isDirectory()) return [path];
  const names = globSync("**/*.{yaml,yml,json}", { cwd: path, exclude: ["**/drover.yaml", "**/node_modules/**"] });
  if (names.length === 0) throw new OperatorError(`${path} holds no .yaml, .yml or .json file.`);
  return names.sort().map((name) => join(path, name));
}

/** A server's complaint begins with the field, as in `resources[2].tools[0]: `. Undefined if it is about none. */
export function located(complaint: string, declarations: readonly Declaration[]): OperatorError | undefined {
  const [, index, field = "", message = ""] = /^resources\[(\d+)\](\S*): (.*)$/s.exec(complaint) ?? [];
  const path = (field.match(/[^.[\]]+/g) ?? []).map((key) => (/^\d+$/.test(key) ? Number(key) : key));
  return declarations[Number(index)]?.node.complaint({ path, message });
}
