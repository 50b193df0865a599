/** Generates plans that end, and that keep clear of the documented differences from JavaScript. */

function randomFrom(seed: number): (below: number) => number {
  let state = Math.imul(seed + 1, 0x9e3779b1);
  return (below) => {
    state = (Math.imul(state, 1664525) + 1013904223) | 0;
    return Math.floor(((Math.imul(state ^ (state >>> 15), 0x85ebca6b) >>> 0) / 2 ** 32) * below);
  };
}

/** A number, string, boolean, list of numbers, record, table of records, function of a number, or anything. */
type Type = "N" | "S" | "B" | "L" | "R" | "T" | "F" | "A";

/**
 * In a form, `#N` is an expression of that type and `@N` a variable that may be assigned. `#{x:N>B}` is an expression of
 * type B in which `x` is a number, and `#{x:N>body}` is statements.
 */
const leaves: Record<Type, string[]> = {
  N: ["0", "1", "2", "3", "(-1)", "7", "2.5"],
  S: ['""', '"a"', '"b"', '"ab a"', '"n"', '" 12px"', '"$&$$"', '"é😀"', '"1"'],
  B: ["true", "false"],
  L: ["[]", "[1]", "[3, 1, 2]", "[10, 9, 9, 0]"],
  R: ['({ n: 1, s: "a", list: [] })', '({ list: [2, 1], s: "", n: 0, 2: 2 })'],
  T: ['[{ n: 2, s: "b", list: [1] }, { n: 1, s: "a", list: [] }]', "[]"],
  F: ["((x) => x + 1)", "Math.abs", "Number"],
  A: ["null", "undefined", "NaN", '"0"', "0", "[]", "({})"],
};

const secrets: Record<Type, string[]> = {
  N: ["secret.n", "secret.list.length", "tools.read().n"],
  S: ["secret.s"],
  B: ["secret.b", "(secret.n > 1)"],
  L: ["secret.list", "(secret.b ? #L : #L)"],
  R: ["tools.read()", "(secret.b ? #R : #R)"],
  T: ["secret.list.map((n) => ({ n, s: #S, list: #L }))"],
  F: ["(secret.b ? #F : #F)"],
  A: ["secret.maybe", "secret.maybe?.n"],
};

const each = (names: string, form: (name: string) => string) => names.split(" ").map(form);

const forms: Record<Type, string[]> = {
  N: [
    each("+ - * / % & | ^ << >> >>>", (operator) => `#N ${operator} #N`),
    each("abs ceil floor round trunc sign sqrt exp log log2 log10", (name) => `Math.${name}(#N)`),
    each("indexOf lastIndexOf", (name) => `#S.${name}(#S)`),
    each("indexOf lastIndexOf", (name) => `#L.${name}(#N, #N)`),
    each("findIndex findLastIndex", (name) => `#L.${name}((x) => #{x:N>B})`),
    each("push unshift", (name) => `#L.${name}(#N)`),
    ["#N ** 2", "Math.pow(#N, 2)", "-#N", "+#A", "~#N", "#A - #A", "Math.max(#N, ...#L)", "Math.min(#N, #N)"],
    ["#L.length", "#S.length", "#R.n", "#R.n", "#F(#N)", "#F(#N)", "#F(...#L, 1)", "#F?.(#N)", "Number(#A)"],
    ["parseInt(#S)", "parseInt(#S, 16)", "parseFloat(#S)", "#S.charCodeAt(#N)", '"b".localeCompare(#S)'],
    ["@N++", "--@N", "@N += #N", "@N ||= #N", "@N &&= #N", "#R.n++", "#R.n *= #N", "#R.extra ??= #N"],
    ["#L[#N] ?? #N", "#L.at(#N) ?? 0", "#L.pop() ?? 0", "#L.shift() ?? 0", "#T[#N]?.list.push(#N) ?? 0"],
    ["#L.reduce((sum, x) => sum + #{x:N>N}, #N)", "#L.reduce((a, b) => a - b)", "#T[#N].n"],
    ["#L.find((x) => #{x:N>B}) ?? 0", "#L.findLast((x) => #{x:N>B}) ?? 0", "({ f: #F }).f(#N)", "[#F, #F][1](#N)"],
    ["tools.echo({ value: #N }) ?? 0", "tools.check({ ok: #B, value: 1 })", 'phase("p", () => #{>N})'],
  ].flat(),
  S: [
    each("trim trimStart trimEnd toUpperCase toLowerCase toString", (name) => `#S.${name}()`),
    each("slice substring", (name) => `#S.${name}(#N, #N)`),
    each("padStart padEnd", (name) => `#S.${name}(#N % 9, #S)`),
    each("replace replaceAll", (name) => `#S.${name}(#S, #S)`),
    ["#S + #A", "#A + #S", "`${#A}-${#N}`", "String(#A)", "typeof #A", "typeof #F", "#S.slice(#N)", "#R.s"],
    ["#S.at(#N) ?? #S", "#S[#N] ?? #S", "#S.charAt(#N)", "#S.concat(#A, #N)", "#S.repeat(#N % 3)", "@S += #S"],
    ["#S.replaceAll(#S, (x, at) => #{x:S,at:N>S})", '#S.replace("a", "$`|$\'")', "#S.split(#S).join(#S)"],
    ["#S.split(#S, #N).join()", "[...#S].reverse().join()", "#L.join(#S)", "#L.toString()", "#N.toFixed(#N)"],
    ["#N.toString(2)", "JSON.stringify([#A])", "JSON.stringify(#R, null, #N)", "Object.keys(#A).join()"],
    ["encodeURIComponent(#S)", "decodeURIComponent(#S)", "String(new Error(#A))", "String(Object.values(#R))"],
  ].flat(),
  B: [
    each("< <= > >= == != === !==", (operator) => `#A ${operator} #A`),
    each("< === >=", (operator) => `#N ${operator} #N`),
    each("includes startsWith endsWith", (name) => `#S.${name}(#S)`),
    each("some every", (name) => `#L.${name}((x, i) => #{x:N,i:N>B})`),
    each("Boolean Array.isArray isNaN Number.isFinite Number.isInteger Number.isNaN", (name) => `${name}(#A)`),
    ["!#A", "#B && #B", "#B || #B", "#S < #S", "#L.includes(#N)", "#S in #R", "#N in #L", "#R === #R"],
    ["Object.hasOwn(#R, #S)", "delete #R.extra", "#A instanceof Error"],
  ].flat(),
  L: [
    each("slice splice", (name) => `#L.${name}(#N)`),
    each("sort toSorted", (name) => `#L.${name}()`),
    each("sort toSorted", (name) => `#L.${name}((a, b) => (b | 0) - (a | 0))`),
    ["[#N, #N]", "[...#L, #N]", "#R.list", "#R.list", "#L.concat(#L, #N)", "#L.slice(#N, #N)", "#L.reverse()"],
    ["#L.toReversed()", "#L.splice(#N, #N, #N)", "#L.fill(#N, #N)", "[#L, [#L]].flat(2)", "[#L, #L][#N] ?? #L"],
    ["[...#L].map((x, i) => #{x:N,i:N>N})", "#L.filter((x) => #{x:N>B})", "#L.flatMap((x) => #{x:N>L})"],
    ["[...#L].map(#F)", "#L.filter(Boolean)", "Array.from({ length: #N % 4 }, (_, i) => #{i:N>N})", "Array.from(#L)"],
    ["#T.map(({ n }) => n)", "#T.flatMap((row) => [row.list])[0] ?? #L", "((...rest) => rest)(#N, #N)"],
    ["Object.values({ a: #L })[0]", "Object.entries({ a: #L })[0][1]", "[...[#L].entries()][0][1]"],
    ["[#L].reduce((_, x) => x, [])", "[[#L]].flat()[0]", "parallel([() => #{>N}, () => #{>N}])"],
  ].flat(),
  R: [
    ["{ n: #N, s: #S, list: #L }", '{ ...#R, ["k" + #S]: #N }', "{ ...#S, ...#R, n: #N }", "#T[#N] ?? #R"],
    ["Object.fromEntries(Object.entries(#R))", "JSON.parse(JSON.stringify(#R))", "tools.echo({ value: #R })"],
    ["#T.find((row) => #{row:R>B}) ?? #R", "((row = #R) => row)()", "#T.pop() ?? #R"],
  ].flat(),
  T: ["[#R, #R]", "[...#T, #R]", "#T.filter((row) => #{row:R>B})", "#T.sort((a, b) => (a.n | 0) - (b.n | 0))"],
  F: [
    ["(x) => #{x:N>N}", "(x) => { #{x:N>body} return #{x:N>N}; }", "(x, y = #N) => #{x:N,y:N>N}"],
    ["function again(x) { return x > 0 && x < 4 ? again(x - 1) + #{x:N>N} : 0; }"],
    ["((count) => (x) => (count += x))(#N)", "({ method(x) { return #{x:N>N}; } }).method"],
  ].flat(),
  A: ["#N", "#S", "#B", "#L", "#R", "#T", "#A ?? #A", "#A && #A", "#A || #A", "#A?.n", "#A?.list?.[#N]", "void #A"],
};

const statements = [
  ["#A;", "@N = #N;", "@N = #N;", "@S = #S;", "@B = #B;", "@L = #L;", "@R = #R;", "@F = #F;", "#L.push(#N);"],
  ["#R.n = #N;", "#R.list = #L;", '#R["k" + #S] = #N;', "#L[0] = #N;", "#L.length = 0;", "#T.push(#R);", "#F(#N);"],
  ["[@N, #R.n = #N] = [#N, ...#L];", "({ n: @N, s: @S } = #R);", "tools.see({ a: #A, n: #N });", ";"],
  ["if (#B) { #{>block} }", "if (#B) { #{>block} }", "if (#A) { #{>block} } else { #{>block} }"],
  "switch (#N) { case 0: { #{>cases} } case #N: { #{>cases} } break; default: { #{>cases} } case 2: { #{>cases} } }",
  "for (let i = 0; i < Math.min(#N, 3); i++) { #{i:N>loop} }",
  "{ const made = []; for (let i = 0; i < 2; i++) made.push((x) => x + i); @F = made[0]; }",
  "{ const few = #L.slice(0, 3); for (const x of few) { #{x:N>loop} } }",
  "{ let left = 3, all = #L; for (const x of all) { if (left-- < 1) break; #{x:N>loop} } }",
  "{ const few = #T.slice(0, 2); for (const { n, list: [y = 0, ...z] } of few) { #{n:N,y:N,z:L>loop} } }",
  "{ let left = 3; while (left-- > 0 && #B) { #{>loop} } }",
  "{ let left = 2; do { #{>loop} } while (left-- > 0 && #B); }",
  "#T.slice(0, 2).forEach((row) => { #{row:R>body} });",
  "{ const whole = #R; { const { n = 1, s, ...others } = whole; tools.see({ others }); #{n:N,s:S>block} } }",
  "{ @N = hoisted(#N); function hoisted(x) { #{x:N>body} return 1; } }",
  'try { #{>risky} } catch (error) { @S = error.name === "Error" ? error.message : String(error.name); #{>block} }',
  "try { #{>risky} } catch { #{>block} } finally { #{>block} }",
  "try { try { #{>risky} } finally { #{>block} } } catch {}",
  "try { if (#B) throw #R; #{>risky} } catch (thrown) { thrown.n = #N; }",
].flat();

const throwing = ["if (#B) throw new Error(#S);", "tools.check({ ok: #B, value: #S });", "#A.n;", "JSON.parse(#S);"];

const racing = [
  "parallel([() => { #{>body} }, () => { #{>body} }]);",
  "parallel([() => { sleep(#N & 3); #{>body} }, () => { sleep(2); #{>body} }]);",
  "parallel(#L.slice(0, 3).map((x) => () => { sleep(x & 3); #{x:N>body} }));",
  "@N = now();",
];

type Context = Readonly<{
  variables: readonly { name: string; type: Type; assignable: boolean }[];
  jumps: readonly string[];
  depth: number;
  /** Within a function, no variable is called or holds a new function, so that nothing recurs without end. */
  inFunction: boolean;
  /** No effects, since Node would make them in another order. */
  quiet: boolean;
}>;

const types = ["N", "S", "B", "L", "R", "T", "F"] as const;

/** With `races`, branches have effects and share what they change, which Node has no equivalent of. */
export function generate(seed: number, { races = false } = {}): string {
  const random = randomFrom(seed);
  const pick = <Item>(items: readonly Item[]) => items[random(items.length)] as Item;
  const secretOneIn = pick([6, 15, 40]);
  let names = 0;

  function fill(form: string, context: Context): string {
    const inner = {
      ...context,
      depth: context.depth - 1,
      quiet: context.quiet || (!races && form.startsWith("parallel")),
    };
    return form.replace(/([#@])([A-Z])|#\{([^>]*)>(\w+)\}/g, (_, sigil, type, given: string, kind) => {
      if (sigil === "#") return expression(type, inner);
      if (sigil === "@") return pick(context.variables.filter((each) => each.assignable && each.type === type)).name;
      const added = [...given.matchAll(/(\w+):(\w)/g)].map(([, name = "", as]) => ({ name, type: as as Type }));
      const variables = [
        ...context.variables.filter(({ name }) => !added.some((each) => each.name === name)),
        ...added.map((each) => ({ ...each, assignable: false })),
      ];
      if (kind.length === 1) return expression(kind, { ...inner, variables, inFunction: true });
      if (kind === "body") return block({ ...inner, variables, inFunction: true, jumps: ["return #N;"] });
      const jumps = [...context.jumps, ...({ loop: ["break;", "continue;"], cases: ["break;"] }[kind as "loop"] ?? [])];
      const risk = kind === "risky" ? fill(pick(throwing), inner) : "";
      return `${risk} ${block({ ...inner, variables, jumps })}`;
    });
  }

  function choose(among: readonly string[], context: Context): string {
    const allowed = (form: string) =>
      !(context.quiet && form.includes("tools.")) && !(context.inFunction && form.includes("@F"));
    const form = pick(among);
    return allowed(form) ? fill(form, context) : choose(among, context);
  }

  function expression(type: Type, context: Context): string {
    if (context.depth > -2 && random(secretOneIn) === 0) return `(${choose(secrets[type], context)})`;
    if (context.depth > 0 && random(5) < 3) {
      const general = [`#B ? #${type} : #${type}`, `#A, #${type}`];
      return `(${choose(random(10) === 0 ? general : forms[type], { ...context, depth: Math.min(context.depth, 2) })})`;
    }
    const usable = context.variables.filter(
      (each) =>
        (type === "A" ? each.type !== "F" : each.type === type) &&
        !(type === "F" && (context.inFunction || context.quiet)),
    );
    return usable.length > 0 && random(3) > 0 ? pick(usable).name : `(${pick(leaves[type])})`;
  }

  function block(outer: Context, count = 1 + random(2)): string {
    let context = outer;
    const lines = Array.from({ length: count }, () => {
      const roll = random(12);
      if (roll < 3 && context.jumps.length > 0) return fill(`if (#B) ${pick(context.jumps)}`, context);
      if (roll === 3) {
        const variable = { name: `v${names++}`, type: pick(types), assignable: true };
        const line = fill(`let ${variable.name} = #${variable.type};`, context);
        context = { ...context, variables: [...context.variables, variable] };
        return line;
      }
      if (context.depth <= 0)
        return choose(
          statements.filter((form) => !form.includes("#{")),
          context,
        );
      return choose(races && roll > 9 ? racing : statements, context);
    });
    return lines.join("\n");
  }

  const variables = ([...types, "N", "L", "R"] as const).map((type) => ({
    name: `v${names++}`,
    type,
    assignable: true,
  }));
  const seen = variables.filter(({ type }) => type !== "F").map(({ name }) => name);
  const context = { variables, jumps: [], depth: 3, inFunction: false, quiet: false };
  return [
    "const secret = tools.read();",
    ...variables.map(({ name, type }) => `let ${name} = ${pick(leaves[type])};`),
    block(context, 2 + random(5)),
    `tools.see({ ${seen.join(", ")} });`,
    fill("return #A;", context),
  ].join("\n");
}

/** What `tools.read()` gives. The two differ in every way that a plan can ask about. */
export const secretPair = [
  { n: 0, s: "a", b: false, list: [], maybe: null },
  { n: 3, s: "[1]", b: true, list: [2, 1], maybe: { n: 1 } },
] as const;

/** `PLAN_SEEDS=100000` tries more than the suite has time for. */
export const seeds = (usually: number) =>
  Array.from({ length: Number(process.env.PLAN_SEEDS ?? usually) }, (_, n) => n);
