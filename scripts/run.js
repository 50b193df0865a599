// Sets the checkout up, and then runs the given command with the right Node and the project's tools on PATH.
import { delimiter, dirname, join } from "node:path";
import { launch, newEnoughNode } from "../bin/node.js";
import { build, installPackages, root } from "./checkout.js";

const PATH = [dirname(newEnoughNode()), join(root, "node_modules/.bin"), process.env.PATH].join(delimiter);
const env = { ...process.env, PATH };
installPackages(env);
build(env);

const given = process.argv.slice(2);
const [program, ...args] = given.length > 0 ? given : ["node", join(root, "bin/drover.js"), "setup"];
launch(program, args, env);
