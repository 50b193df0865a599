import type { CallExpression } from "acorn";
import type { Traits } from "./builtins/builtin.ts";
import { findFunction, methodsNamed } from "./builtins/globals.ts";
import { Holdings, none, only, type Sites, unnamed } from "./holdings.ts";
import {
  type Change,
  childrenOf,
  isFunction,
  type Node,
  type PlanFunction,
  type Resolution,
  type Site,
  writtenKey,
} from "./syntax.ts";

/**
 * Finds what each node may change and call in any run, which is how a branch that is not taken leaves its mark.
 * It follows containers and functions through the plan, without regard to order, until it learns nothing new.
 */
export function findChanges(program: Node, resolution: Resolution): ReadonlyMap<Node, Change> {
  return new Analysis(program, resolution).run();
}

class Analysis {
  readonly #program: Node;
  readonly #resolution: Resolution;
  readonly #changes = new Map<Node, { writes: Set<Site>; calls: Set<PlanFunction> }>();
  readonly #held: Holdings;
  /** What each parameter may be given. */
  readonly #passed = new Map<Node, Set<Site>>();
  readonly #thrown = new Set<Site>(["error"]);
  #function: Site;

  constructor(program: Node, resolution: Resolution) {
    this.#program = program;
    this.#function = program;
    this.#resolution = resolution;
    this.#held = new Holdings(program);
  }

  run(): ReadonlyMap<Node, Change> {
    this.#held.store(only("input"), only("input"));
    for (let known = 0; known < this.#held.facts; ) {
      known = this.#held.facts;
      this.#visit(this.#program);
    }
    return this.#changes;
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

  #write(node: Node, holders: Sites, sites: Sites, key?: string): void {
    this.#held.learn(this.#changeOf(node).writes, holders);
    this.#held.store(holders, sites, key);
  }

  #visitAll(nodes: readonly (Node | null | undefined)[]): Sites {
    return this.#held.union(nodes.map((node) => this.#visit(node)));
  }

  #visit(node: Node | null | undefined): Sites {
    if (!node) return none;
    this.#held.spend(4);
    const global = this.#resolution.globals.get(node);
    if (global) return global === "input" ? only("input") : none;
    if (isFunction(node)) return this.#visitFunction(node);
    switch (node.type) {
      case "Identifier": {
        const variable = this.#resolution.variables.get(node);
        return variable ? this.#held.inside(only(variable)) : none;
      }
      case "ArrayExpression":
        return this.#held.store(only(node), this.#visitAll(node.elements));
      case "ObjectExpression":
        for (const property of node.properties) {
          if (property.type === "SpreadElement") this.#held.copy(this.#visit(property.argument), node);
          else {
            this.#visit(property.key);
            this.#held.store(only(node), this.#visit(property.value), writtenKey(property));
          }
        }
        return only(node);
      case "SpreadElement":
        return this.#held.inside(this.#visit(node.argument), unnamed);
      case "MemberExpression":
        this.#visit(node.property);
        return this.#held.inside(this.#visit(node.object), writtenKey(node));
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
        return node.operator === "=" ? value : this.#held.union([value, this.#visit(node.left)]);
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
        this.#bind(pattern, this.#held.inside(this.#visit(node.right), unnamed));
        return void this.#visit(node.body);
      }
      case "ReturnStatement":
        return void this.#held.store(only(this.#function), this.#visit(node.argument));
      case "ThrowStatement":
        return this.#held.learn(this.#thrown, this.#visit(node.argument));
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
    if (node.id) this.#held.store(only(this.#resolution.variables.get(node.id) ?? node.id), only(node));
    for (const param of node.params) this.#bind(param, this.#argumentsOf(param));
    this.#held.store(only(node), this.#visit(node.body));
    this.#function = outer;
    return only(node);
  }

  #bind(pattern: Node | null | undefined, sites: Sites): void {
    this.#held.spend(1);
    switch (pattern?.type) {
      case "Identifier": {
        const variable = this.#resolution.variables.get(pattern) ?? pattern;
        // A declaration changes nothing that was there before.
        if (variable === pattern) this.#held.store(only(variable), sites);
        else this.#write(pattern, only(variable), sites);
        return;
      }
      case "MemberExpression":
        this.#visit(pattern.property);
        return this.#write(pattern, this.#visit(pattern.object), sites, writtenKey(pattern));
      case "AssignmentPattern":
        return this.#bind(pattern.left, this.#held.union([sites, this.#visit(pattern.right)]));
      case "RestElement":
        return this.#bind(pattern.argument, this.#held.store(only(pattern), sites));
      case "ArrayPattern":
        for (const element of pattern.elements) this.#bind(element, this.#held.inside(sites, unnamed));
        return;
      case "ObjectPattern":
        for (const property of pattern.properties) {
          if (property.type === "RestElement") {
            this.#held.copy(sites, property);
            this.#bind(property, none);
          } else {
            this.#visit(property.key);
            this.#bind(property.value, this.#held.inside(sites, writtenKey(property)));
          }
        }
        return;
      default:
    }
  }

  /** Calls each function among the callees, and gives what they may return. */
  #call(node: Node, callees: Sites, argumentAt: (index: number, isRest: boolean) => Sites): Sites {
    const functions = [...callees].filter((site): site is PlanFunction => typeof site === "object" && isFunction(site));
    this.#held.spend(callees.size);
    for (const called of functions) {
      this.#changeOf(node).calls.add(called);
      for (const [index, param] of called.params.entries()) {
        this.#held.learn(this.#argumentsOf(param), argumentAt(index, param.type === "RestElement"));
      }
    }
    return this.#held.inside(new Set(functions));
  }

  #visitCall(node: CallExpression): Sites {
    const { callee } = node;
    const each = node.arguments.map((argument) => this.#visit(argument));
    const args = this.#held.union(each);
    const global = this.#resolution.globals.get(callee);
    const builtin = global && findFunction(global);
    if (builtin) return this.#callBuiltin(node, builtin, args);

    const isSpread = node.arguments.some(({ type }) => type === "SpreadElement");
    const argumentAt = (index: number, isRest: boolean) => (isSpread || isRest ? args : (each[index] ?? none));
    if (callee.type !== "MemberExpression") return this.#call(node, this.#visit(callee), argumentAt);
    this.#visit(callee.property);
    const receiver = this.#visit(callee.object);
    return this.#held.union([
      this.#call(node, this.#held.inside(receiver, writtenKey(callee)), argumentAt),
      ...methodsNamed(writtenKey(callee) ?? "").map((method) => this.#callBuiltin(node, method, args, receiver)),
    ]);
  }

  /** With no receiver it is a function, which may take objects apart. A method does so only with arrays. */
  #callBuiltin(node: Node, traits: Traits, args: Sites, receiver?: Sites): Sites {
    const { gives, onlyResults, digs = 0, mutates, calls, effect } = traits;
    const inside = (sites: Sites) => this.#held.inside(sites, receiver && unnamed);
    const own = receiver ?? none;
    let parts = this.#held.union([args, inside(args), inside(own)]);
    if (effect) this.#write(node, only("clock"), none);
    if (mutates) this.#write(node, own, args);
    if (calls) {
      // A callback is given the array itself only after an item and its index.
      const withReceiver = this.#held.union([parts, own]);
      const callees = calls === "items" ? inside(args) : args;
      const results = this.#call(node, callees, (index, isRest) => (isRest || index > 1 ? withReceiver : parts));
      if (onlyResults) parts = results;
    }
    for (let level = 0, size = -1; level < digs && parts.size > size; level++) {
      size = parts.size;
      parts = this.#held.union([parts, inside(parts)]);
    }
    if (gives === "primitive") return none;
    if (gives === "receiver") return own;
    if (gives === "part") return parts;
    if (gives !== "data") this.#held.store(only(node), parts);
    return gives === "copy" ? only(node) : this.#held.store(only(node), only(node));
  }
}
