import type { CallExpression } from "acorn";
import { limits } from "../protocol/limits.ts";
import type { Traits } from "./builtins/builtin.ts";
import { findFunction, methodsNamed } from "./builtins/globals.ts";
import {
  type Change,
  childrenOf,
  isFunction,
  type Node,
  type PlanFunction,
  type Resolution,
  refuse,
  type Site,
  writtenKey,
} from "./syntax.ts";

/** The sites of the containers and functions that a value may be. */
type Sites = ReadonlySet<Site>;

const none: Sites = new Set();
const only = (site: Site): Sites => new Set([site]);

/**
 * Finds what each node may change and call in any run, which is how a branch that is not taken leaves its mark.
 * It follows containers and functions through the plan, without regard to order or keys, until it learns nothing new.
 */
export function findChanges(program: Node, resolution: Resolution): ReadonlyMap<Node, Change> {
  return new Analysis(program, resolution).run();
}

class Analysis {
  readonly #program: Node;
  readonly #resolution: Resolution;
  readonly #changes = new Map<Node, { writes: Set<Site>; calls: Set<PlanFunction> }>();
  /** What a variable or container may hold, and what a function may return. */
  readonly #held = new Map<Site, Set<Site>>([["input", new Set(["input"])]]);
  /** What each parameter may be given. */
  readonly #passed = new Map<Node, Set<Site>>();
  readonly #thrown = new Set<Site>(["error"]);
  #function: Site;
  #learned = true;
  #work = 0;

  constructor(program: Node, resolution: Resolution) {
    this.#program = program;
    this.#function = program;
    this.#resolution = resolution;
  }

  run(): ReadonlyMap<Node, Change> {
    while (this.#learned) {
      this.#learned = false;
      this.#visit(this.#program);
    }
    return this.#changes;
  }

  #spend(work: number): void {
    this.#work += work;
    if (this.#work > limits.planAnalysisStepsMax) {
      refuse(this.#program, "The plan is too intricate to follow its values through. Split it, or simplify it.");
    }
  }

  #union(all: Iterable<Sites>): Sites {
    const union = new Set<Site>();
    for (const sites of all) {
      this.#spend(1 + sites.size);
      for (const site of sites) union.add(site);
    }
    return union;
  }

  #inside(holders: Sites): Sites {
    return this.#union([...holders].map((holder) => this.#held.get(holder) ?? none));
  }

  #learn(known: Set<Site>, sites: Sites): void {
    const { size } = known;
    this.#spend(1 + sites.size);
    for (const site of sites) known.add(site);
    if (known.size > size) this.#learned = true;
  }

  /** Gives the holders back. */
  #store(holders: Sites, sites: Sites): Sites {
    for (const holder of sites.size > 0 ? holders : none) {
      const held = this.#held.get(holder) ?? new Set();
      this.#held.set(holder, held);
      this.#learn(held, sites);
    }
    return holders;
  }

  #argumentsOf(param: Node): Set<Site> {
    const sites = this.#passed.get(param) ?? new Set();
    this.#passed.set(param, sites);
    return sites;
  }

  #changeOf(node: Node) {
    const change = this.#changes.get(node) ?? { writes: new Set(), calls: new Set() };
    this.#changes.set(node, change);
    return change;
  }

  #write(node: Node, holders: Sites, sites: Sites): void {
    this.#learn(this.#changeOf(node).writes, holders);
    this.#store(holders, sites);
  }

  #visitAll(nodes: readonly (Node | null | undefined)[]): Sites {
    return this.#union(nodes.map((node) => this.#visit(node)));
  }

  #visit(node: Node | null | undefined): Sites {
    if (!node) return none;
    this.#spend(4);
    const global = this.#resolution.globals.get(node);
    if (global) return global === "input" ? only("input") : none;
    if (isFunction(node)) return this.#visitFunction(node);
    switch (node.type) {
      case "Identifier": {
        const variable = this.#resolution.variables.get(node);
        return (variable && this.#held.get(variable)) ?? none;
      }
      case "ArrayExpression":
        return this.#store(only(node), this.#visitAll(node.elements));
      case "ObjectExpression":
        return this.#store(only(node), this.#visitAll(node.properties));
      case "Property":
        this.#visit(node.key);
        return this.#visit(node.value);
      case "SpreadElement":
        return this.#inside(this.#visit(node.argument));
      case "MemberExpression":
        this.#visit(node.property);
        return this.#inside(this.#visit(node.object));
      case "ConditionalExpression":
        this.#visit(node.test);
        return this.#visitAll([node.consequent, node.alternate]);
      case "ChainExpression":
      case "LogicalExpression":
      case "SequenceExpression":
        return this.#visitAll(childrenOf(node));
      case "CallExpression":
        return this.#visitCall(node);
      case "NewExpression":
        this.#visitAll(node.arguments);
        return only("error");
      case "AssignmentExpression": {
        const value = this.#visit(node.right);
        this.#bind(node.left, value);
        return node.operator === "=" ? value : this.#union([value, this.#visit(node.left)]);
      }
      default:
        this.#visitValueless(node);
        return none;
    }
  }

  /** A statement, or an expression that gives a primitive. */
  #visitValueless(node: Node): void {
    if (node.type === "UpdateExpression" || (node.type === "UnaryExpression" && node.operator === "delete")) {
      return this.#bind(node.argument, none);
    }
    switch (node.type) {
      case "VariableDeclarator":
        return this.#bind(node.id, this.#visit(node.init));
      case "ForOfStatement": {
        const { left } = node;
        const pattern = left.type === "VariableDeclaration" ? left.declarations[0]?.id : left;
        this.#bind(pattern, this.#inside(this.#visit(node.right)));
        return void this.#visit(node.body);
      }
      case "ReturnStatement":
        return void this.#store(only(this.#function), this.#visit(node.argument));
      case "ThrowStatement":
        return this.#learn(this.#thrown, this.#visit(node.argument));
      case "CatchClause":
        this.#bind(node.param, this.#thrown);
        return void this.#visit(node.body);
      default:
        for (const child of childrenOf(node)) this.#visit(child);
    }
  }

  #visitFunction(node: PlanFunction): Sites {
    const outer = this.#function;
    this.#function = node;
    if (node.id) this.#store(only(this.#resolution.variables.get(node.id) ?? node.id), only(node));
    for (const param of node.params) this.#bind(param, this.#argumentsOf(param));
    this.#store(only(node), this.#visit(node.body));
    this.#function = outer;
    return only(node);
  }

  #bind(pattern: Node | null | undefined, sites: Sites): void {
    this.#spend(1);
    switch (pattern?.type) {
      case "Identifier": {
        const variable = this.#resolution.variables.get(pattern) ?? pattern;
        // A declaration changes nothing that was there before.
        if (variable === pattern) this.#store(only(variable), sites);
        else this.#write(pattern, only(variable), sites);
        return;
      }
      case "MemberExpression":
        this.#visit(pattern.property);
        return this.#write(pattern, this.#visit(pattern.object), sites);
      case "AssignmentPattern":
        return this.#bind(pattern.left, this.#union([sites, this.#visit(pattern.right)]));
      case "RestElement":
        return this.#bind(pattern.argument, this.#store(only(pattern), sites));
      case "Property":
        this.#visit(pattern.key);
        return this.#bind(pattern.value, sites);
      case "ArrayPattern":
      case "ObjectPattern": {
        const inside = this.#inside(sites);
        for (const part of childrenOf(pattern)) this.#bind(part, inside);
        return;
      }
      default:
    }
  }

  /** Calls each function among the callees, and gives what they may return. */
  #call(node: Node, callees: Sites, argumentAt: (index: number, isRest: boolean) => Sites): Sites {
    const functions = [...callees].filter((site): site is PlanFunction => typeof site === "object" && isFunction(site));
    this.#spend(callees.size);
    for (const called of functions) {
      this.#changeOf(node).calls.add(called);
      for (const [index, param] of called.params.entries()) {
        this.#learn(this.#argumentsOf(param), argumentAt(index, param.type === "RestElement"));
      }
    }
    return this.#inside(new Set(functions));
  }

  #visitCall(node: CallExpression): Sites {
    const { callee } = node;
    const each = node.arguments.map((argument) => this.#visit(argument));
    const args = this.#union(each);
    const global = this.#resolution.globals.get(callee);
    const builtin = global && findFunction(global);
    if (builtin) return this.#callBuiltin(node, builtin, none, args);

    const isSpread = node.arguments.some(({ type }) => type === "SpreadElement");
    const argumentAt = (index: number, isRest: boolean) => (isSpread || isRest ? args : (each[index] ?? none));
    if (callee.type !== "MemberExpression") return this.#call(node, this.#visit(callee), argumentAt);
    this.#visit(callee.property);
    const receiver = this.#visit(callee.object);
    return this.#union([
      this.#call(node, this.#inside(receiver), argumentAt),
      ...methodsNamed(writtenKey(callee) ?? "").map((method) => this.#callBuiltin(node, method, receiver, args)),
    ]);
  }

  #callBuiltin(node: Node, { gives, digs = 0, mutates, calls, effect }: Traits, receiver: Sites, args: Sites): Sites {
    let parts = this.#union([args, this.#inside(args), this.#inside(receiver)]);
    for (let level = 0, size = -1; level < digs && parts.size > size; level++) {
      size = parts.size;
      parts = this.#union([parts, this.#inside(parts)]);
    }
    if (effect) this.#write(node, only("clock"), none);
    if (mutates) this.#write(node, receiver, args);
    if (calls) {
      // A callback is given the array itself only after an item and its index.
      const withReceiver = this.#union([parts, receiver]);
      const callees = calls === "items" ? this.#inside(args) : args;
      this.#call(node, callees, (index, isRest) => (isRest || index > 1 ? withReceiver : parts));
    }
    if (gives === "primitive") return none;
    if (gives === "receiver") return receiver;
    if (gives === "part") return parts;
    if (gives !== "data") this.#store(only(node), parts);
    return gives === "copy" ? only(node) : this.#store(only(node), only(node));
  }
}
