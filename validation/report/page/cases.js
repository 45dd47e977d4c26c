// The checks, as cases.py packs them: for each field its distinct values and an index per check.

const URGENCY = ["failed", "known", "passed", "not_run"];
const SEARCHED = ["case", "kernel", "outcome", "variant", "message"];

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

  matching({ search, show, ...exact }) {
    const tests = Object.entries(exact)
      .filter(([, wanted]) => wanted)
      .map(([name, wanted]) => this.where(name, (value) => value === wanted));
    if (show === "weak" || show === "tolerance") tests.push(this.where(show, Boolean));
    else if (show) tests.push(this.where(URGENCY.includes(show) ? "state" : "change", (v) => v === show));
    for (const [, minus, quoted, bare] of search.toLowerCase().matchAll(/(-?)(?:"([^"]+)"|(\S+))/g)) {
      const found = this.containing(quoted ? ` ${quoted} ` : bare);
      tests.push(minus ? (check) => !found(check) : found);
    }
    return this.order.filter((check) => tests.every((test) => test(check)));
  }

  containing(word) {
    const tests = SEARCHED.map((name) => {
      const prefix = name === "variant" ? "variant=" : "";
      return this.where(name, (value) => value && ` ${prefix}${value} `.toLowerCase().includes(word));
    });
    return (check) => tests.some((test) => test(check));
  }

  replay(check) {
    const quoted = `'${this.get("case", check).replaceAll("'", `'"'"'`)}'`;
    return this.get("replay", check).replace("\0", () => quoted);
  }
}
