// npm runs this before it packs, which includes installing from a git URL.
import { build, installPackages } from "./checkout.js";

installPackages(process.env);
build(process.env);
