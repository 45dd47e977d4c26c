// The checks, as cases.py packs them: for each field its distinct values and an index per check.

// The most urgent first, each with the words that a search finds it by.
const STATES = { failed: "failed failing", known: "known", passed: "passed", not_run: "not run", absent: "not run" };
const URGENCY = Object.keys(STATES);
const CHANGES = {{ kinds | tojson }};

const any = (tests) => (check) => tests.some((test) => test(check));

async function unpackCases(text) {
  const binary = atob(text);
  const bytes = new Uint8Array(binary.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = binary.charCodeAt(i);
  const stream = new Response(bytes).body.pipeThrough(new DecompressionStream("gzip"));
  return new Cases(await new Response(stream).json());
}

class Cases {
  constructor(fields) {
    this.fields = fields;
    for (const field of Object.values(fields)) {
      let index = 0;
      field.indices = field.steps.map((step) => (index += step));
    }
    const ranks = fields.case.indices.map((_, check) => this.rank(check));
    this.order = [...ranks.keys()].sort((a, b) => ranks[a] - ranks[b]);
  }

  get(name, check) {
    const field = this.fields[name];
    return field.values[field.indices[check]];
  }

  // Regressions first, then by state, and passes by how near they came to failing.
  rank(check) {
    const change = this.get("change", check);
    const state = change === "new" ? -1 : change === "gone" ? 0.5 : URGENCY.indexOf(this.get("state", check));
    return state * 1000 - this.get("bound", check);
  }

  // A test of checks that asks `accepts` once for each distinct value.
  where(name, accepts) {
    const { values, indices } = this.fields[name];
    const accepted = values.map(accepts);
    return (check) => accepted[indices[check]];
  }

  matching({ search, show, having, ...exact }) {
    const tests = Object.entries(exact)
      .filter(([, wanted]) => wanted)
      .map(([name, wanted]) => this.where(name, (value) => value === wanted));
    if (show) tests.push(this.showing(show));
    if (having) tests.push(this.having(having));
    for (const [, minus, quoted, bare] of search.toLowerCase().matchAll(/(-?)(?:"([^"]+)"|(\S+))/g)) {
      const found = this.containing(quoted ? ` ${quoted} ` : bare);
      tests.push(minus ? (check) => !found(check) : found);
    }
    return this.order.filter((check) => tests.every((test) => test(check)));
  }

  showing(show) {
    if (["weak", "tolerance", "estimated"].includes(show)) return this.where(show, Boolean);
    if (show === "ran") return this.where("state", (state) => ["failed", "known", "passed"].includes(state));
    if (show === "skipped") return (check) => STATES[this.get("state", check)] === "not run" && this.get("change", check) !== "gone";
    return this.where(show in STATES ? "state" : "change", (value) => value === show);
  }

  // To the letter, unlike a search, so that the list is as long as the count that opened it.
  having(trait) {
    return any([
      this.where("parameters", (fields) => fields.some((field) => field.join("=") === trait)),
      this.where("variant", (variant) => `variant=${variant}` === trait),
      this.where("detail", (detail) => detail === trait),
    ]);
  }

  containing(word) {
    const wordings = {
      case: String,
      kernel: String,
      outcome: String,
      message: String,
      variant: (variant) => variant && `variant=${variant}`,
      state: (state) => STATES[state],
      change: (change) => CHANGES[change] ?? "",
      column: (column) => this.fields.column.names[column],
    };
    const holds = (wording) => (value) => ` ${wording(value)} `.toLowerCase().includes(word);
    return any(Object.entries(wordings).map(([name, wording]) => this.where(name, holds(wording))));
  }

  replay(check) {
    const quoted = `'${this.get("case", check).replaceAll("'", `'"'"'`)}'`;
    return this.get("replay", check).replace("\0", () => quoted);
  }
}
