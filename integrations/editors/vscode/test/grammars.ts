// Runs the grammars in VS Code's own tokenizer, on the standard rules and on MIR.

import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { test } from "node:test";
import { loadWASM, OnigScanner, OnigString } from "vscode-oniguruma";
import { INITIAL, parseRawGrammar, Registry } from "vscode-textmate";

const ROOT = "../../..";
const [RULES, MIR] = ["source.wavelog", "source.amdgpu-mir"];

const registry = new Registry({
  onigLib: loadWASM(readFileSync(require.resolve("vscode-oniguruma/release/onig.wasm"))).then(
    () => ({
      createOnigScanner: (patterns) => new OnigScanner(patterns),
      createOnigString: (text) => new OnigString(text),
    }),
  ),
  loadGrammar: async (scope) => {
    const path = `syntaxes/${scope === RULES ? "rules" : "mir"}.json`;
    return parseRawGrammar(readFileSync(path, "utf8"), path);
  },
});

/** Each token's text and innermost scope. Nothing may be left open at the end. */
async function tokenize(scope: string, text: string): Promise<[string, string][]> {
  const grammar = await registry.loadGrammar(scope);
  assert(grammar);
  let state = INITIAL;
  const tokens = text.split("\n").flatMap((line) => {
    const result = grammar.tokenizeLine(line, state);
    state = result.ruleStack;
    return result.tokens.map((it): [string, string] => [
      line.slice(it.startIndex, it.endIndex).trim(),
      it.scopes[it.scopes.length - 1],
    ]);
  });
  assert.equal(state.depth, 1);
  return tokens;
}

async function check(scope: string, text: string, expected: Record<string, string>): Promise<void> {
  const found = Object.fromEntries(await tokenize(scope, text));
  assert.deepEqual(
    Object.fromEntries(Object.keys(expected).map((it) => [it, found[it]])),
    expected,
  );
}

for (const name of readdirSync(`${ROOT}/rules`).filter((it) => it.endsWith(".rules"))) {
  test(`every word and every item of ${name} is recognised`, async () => {
    const text = readFileSync(`${ROOT}/rules/${name}`, "utf8");
    const tokens = await tokenize(RULES, text);
    assert.deepEqual(
      tokens.filter(([word, scope]) => scope === RULES && /\w/.test(word)),
      [],
    );
    const items = tokens.filter(([, scope]) => scope === "storage.type");
    assert.equal(items.length, text.match(/^[a-z]/gm)?.length);
  });
}

test("keywords are names elsewhere", () =>
  check(RULES, 'pub rule r: p(at, count) :- i: %d = S_NOP(), block in 0..4 else "{i} is";', {
    pub: "storage.modifier",
    r: "entity.name.function",
    at: "variable.other",
    count: "variable.other",
    block: "variable.other",
    in: "keyword.control",
    "%d": "variable.other.value",
    S_NOP: "support.function.opcode",
    "{i}": "variable.other.placeholder",
  }));

test("identities and joined columns", () =>
  check(
    RULES,
    "relation r(n: Int max 9, m: Lanes or);\nrewrite z in p: S_NOT_B32(%x) => %x cost 0;",
    {
      max: "keyword.control",
      or: "keyword.control",
      z: "entity.name.function",
      "=>": "keyword.operator",
      cost: "keyword.control",
    },
  ));

test("a test's MIR is MIR", () =>
  check(RULES, 'test "t" { mir """\n  S_NOP 0, implicit $exec ; why""";\n  run p; }', {
    implicit: "storage.modifier",
    "; why": "comment.line",
    run: "keyword.other",
  }));

test("a MIR file", () =>
  check(MIR, readFileSync(`${ROOT}/tests/fixtures/forward.mir`, "utf8"), {
    body: "entity.name.tag",
    "bb.0": "entity.name.label",
    "%a": "variable.other.value",
    vgpr_32: "support.type",
    GLOBAL_LOAD_DWORD: "support.function.opcode",
    $exec: "variable.language.register",
  }));
