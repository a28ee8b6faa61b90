// Values as JSON, in the format of _codec.py.
//
// A function cannot be written down. It is found again by initialising the session once more, so what the
// top-level script and <data> made is registered under its path. Such objects are refilled in place on load,
// which keeps constants and what closures captured pointing at the right thing.
(function (session) {
  "use strict";
  const G = globalThis, { stringify } = JSON, { RealDate } = session;
  const { create, defineProperty, getOwnPropertyDescriptor, getPrototypeOf, isExtensible, keys } = Object;
  const paths = new Map([[session.ioprocessors, "_ioprocessors"]]);
  const made = new Map([["_ioprocessors", session.ioprocessors]]);
  const constants = new Set();
  const KINDS = new Map([
    [Object.prototype, "object"], [Array.prototype, "array"], [RealDate.prototype, "date"],
    [Map.prototype, "dict"], [Set.prototype, "set"], [RegExp.prototype, "regexp"],
  ]);
  const isObject = (value) => Object(value) === value;
  const isNode = (value) => session.hasDom() && value instanceof session.dom().Node;

  function harvest(name, root, always) {
    const found = new Map();
    let functions = false;
    (function visit(value, path) {
      if (!isObject(value) || found.has(value) || paths.has(value) || isNode(value)) return;
      if (KINDS.has(value) || value === G || value === Function.prototype) return;
      found.set(value, path);
      if (typeof value === "function") {
        functions = true;
        visit(value.prototype, path + ".prototype");
      }
      for (const key of keys(value)) visit(getOwnPropertyDescriptor(value, key).value, path + "/" + stringify(key));
      if (value instanceof Map || value instanceof Set) [...value.values()].forEach((v, i) => visit(v, path + "#" + i));
      visit(getPrototypeOf(value), path + "^");
    })(root, name);
    if (functions || always) for (const [value, path] of found) { paths.set(value, path); made.set(path, value); }
    return functions;
  }

  // Top-level let, const and class cannot be listed. So each word of the script is tried as a name from
  // inside its scope, and those that are one become properties of the global object.
  function runGlobalScript(text, words) {
    const inside = (0, eval)(text + "\n;(function(){return eval(arguments[0])})");
    for (const word of words) {
      let get, set;
      try {
        if (word === "arguments" || (word in G && Object.is(inside(word), G[word]))) continue;
        [get, set] = inside(`[() => ${word}, function(){${word} = arguments[0]}]`);
        get();
      } catch { continue; }
      try { set(get()); } catch { constants.add(word); }
      defineProperty(G, word, { get, set, enumerable: true, configurable: true });
    }
    for (const name of keys(G).sort()) {
      harvest("script " + name, G[name], constants.has(name) || !session.declared.includes(name));
    }
  }

  // mode: "keep" for a snapshot, "send" for an event, "show" for people, where nothing is an error.
  function encoder(mode) {
    const places = new Map();
    let shared = 0;
    function refuse(what) {
      if (mode !== "show") throw new TypeError(what);
      return { $: "function" };
    }
    function list(values) {
      const out = [];
      for (let i = 0; i < values.length; i++) i in values ? into(out, i, values[i]) : (out[i] = { $: "hole" });
      return out;
    }
    function pairs(value, names) {
      const out = [];
      for (const key of names) {
        const property = getOwnPropertyDescriptor(value, key);
        if ("value" in property) out.push(list([key, property.value]));
        else if (mode !== "keep") out.push(list([key, value[key]]));
        else if (!paths.has(value)) refuse("it has a getter or a setter");
      }
      return out;
    }
    function scalar(value) {
      switch (typeof value) {
        case "undefined": return { $: "undefined" };
        case "bigint": return { $: "int", v: (value < 0n ? "-0x" + (-value).toString(16) : "0x" + value.toString(16)) };
        case "symbol": return refuse("it holds a Symbol");
        case "number":
          if (Object.is(value, -0)) return { $: "float", v: "-0" };
          return Math.abs(value) <= Number.MAX_SAFE_INTEGER ? value : { $: "float", v: String(value) };
        default: return value;
      }
    }
    function object(value) {
      const path = mode === "keep" ? paths.get(value) : undefined;
      if (typeof value === "function") {
        if (mode === "send") return refuse("a function cannot be sent");
        if (path === undefined) return refuse("only functions from the top-level <script> and from <data> can be rebuilt");
        return { $: "function", key: path, v: pairs(value, keys(value)) };
      }
      if (isNode(value)) {
        const [root, place] = session.dom().locate(value), v = String(value);
        if (root === value && value.nodeType === 9) return { $: "xml", v };
        if (root === value) return { $: "xml", v, nodeType: value.nodeType };
        const out = { $: "node", v, place, root: null };
        into(out, "root", root);
        return out;
      }
      const proto = getPrototypeOf(value), names = keys(value);
      const kind = KINDS.get(proto);
      const out = { $: kind ?? "object" };
      if (path !== undefined) out.base = path;
      if (kind === undefined && mode === "keep" && path === undefined) {
        const tag = Object.prototype.toString.call(value).slice(8, -1);
        if (proto !== null && (tag !== "Object" || !paths.has(proto))) return refuse(`it holds an object of the class ${tag === "Object" ? proto.constructor?.name : tag}`);
        if (proto && /\.#\w/.test(String(proto.constructor))) return refuse("its class has private fields");
        out.proto = proto && paths.get(proto);
      }
      if (kind === undefined && mode === "send" && Object.prototype.toString.call(value) !== "[object Object]") {
        return refuse("only data can be sent, not " + Object.prototype.toString.call(value));
      }
      if (mode === "keep" && !isExtensible(value)) out.lock = Object.isFrozen(value) ? "freeze" : Object.isSealed(value) ? "seal" : "preventExtensions";
      const bare = keys(out).length === 1;
      if (kind === "array") {
        const v = list(value), extra = names.at(-1) === String(value.length - 1) ? [] : names.filter((key) => !/^\d+$/.test(key));
        if (bare && !extra.length) return v;
        return Object.assign(out, { v, own: pairs(value, extra) });
      }
      if (kind !== undefined && kind !== "object") {
        if (names.length && mode === "keep") return refuse("it has properties of its own on a " + proto.constructor.name);
        if (kind === "date") out.v = Number.isNaN(value.getTime()) ? null : value.getTime();
        else if (kind === "regexp") Object.assign(out, { v: value.source, flags: value.flags, at: value.lastIndex });
        else if (kind === "set") out.v = list([...value]);
        else Object.assign(out, { map: true, v: [...value].map(list) });
        return out;
      }
      if (mode === "keep" && path === undefined && Reflect.ownKeys(value).length !== names.length) {
        return refuse("it has hidden or Symbol properties");
      }
      if (bare && names.every((key) => key !== "$" && "value" in getOwnPropertyDescriptor(value, key))) {
        const plain = create(null);
        for (const key of names) into(plain, key, value[key]);
        return plain;
      }
      out.v = pairs(value, names);
      return out;
    }
    function into(holder, key, value) {
      if (!isObject(value)) { holder[key] = scalar(value); return; }
      let place = places.get(value);
      if (place === undefined) {
        places.set(value, (place = { holder, key, id: -1, done: false }));
        const encoded = object(value);
        holder[key] = place.id < 0 ? encoded : { $: "def", id: place.id, v: encoded };
        place.done = true;
        return;
      }
      if (place.id < 0) {
        place.id = shared++;
        if (place.done) place.holder[place.key] = { $: "def", id: place.id, v: place.holder[place.key] };
      }
      holder[key] = { $: "ref", id: place.id };
    }
    return into;
  }

  function exactNumber(text) {
    const number = Number(text), digits = text.replace(/e.*|\D/gi, "").replace(/^0+|0+$/g, "");
    if (digits.length > 15) throw new RangeError(`the Decimal ${text} has more digits than a number holds`);
    return number;
  }
  const FLOATS = { nan: NaN, inf: Infinity, "-inf": -Infinity };
  const SCALARS = {
    undefined: () => undefined,
    float: (v) => FLOATS[v] ?? Number(v),
    int: (v) => (v[0] === "-" ? -BigInt(v.slice(1)) : BigInt(v)),
    decimal: exactNumber,
    datetime: (v) => new (session.date())(v),
    timedelta: (v) => (v[0] * 86400 + v[1]) * 1000 + v[2] / 1000,
    day: String, time: String, uuid: String, bytes: String,
  };

  function decoder(migrating) {
    const shared = new Map();
    function fill(target, entries) {
      for (const key of keys(target)) {
        if ("value" in getOwnPropertyDescriptor(target, key)) Reflect.deleteProperty(target, key);
      }
      for (const [key, encoded] of entries) {
        const value = read(encoded);
        if (!Reflect.defineProperty(target, key, { value, writable: true, enumerable: true, configurable: true })) {
          Reflect.set(target, key, value);
        }
      }
      return target;
    }
    function items(target, encoded) {
      encoded.forEach((item, i) => { if (item?.$ !== "hole") Reflect.set(target, i, read(item)); });
      Reflect.set(target, "length", encoded.length);
      return target;
    }
    function rebuilt(path) {
      if (!made.has(path) && !migrating) throw new TypeError("the chart no longer makes " + path);
      return made.get(path);
    }
    function read(record, id) {
      if (!isObject(record)) return record;
      const keep = (value) => (shared.set(id, value), value);
      if (Array.isArray(record)) return items(keep([]), record);
      const { $: tag, v } = record;
      if (tag === undefined) return fill(keep({}), Object.entries(record));
      if (Object.hasOwn(SCALARS, tag)) return SCALARS[tag](v);
      const base = record.base === undefined ? undefined : rebuilt(record.base);
      let value;
      switch (tag) {
        case "ref":
          if (!shared.has(record.id)) throw new TypeError("a dangling reference");
          return shared.get(record.id);
        case "def": value = read(v, record.id); shared.set(record.id, value); return value;
        case "tuple": return items([], v);
        case "xml": return session.dom().parse(v, record.nodeType);
        case "node": return record.place.reduce((node, i) => node.childNodes[i], read(record.root));
        case "function": value = keep(rebuilt(record.key)); fill(value ?? {}, v); return value;
        case "array": value = fill(keep(base ?? []), []); items(value, v); for (const [k, x] of record.own) value[k] = read(x); break;
        case "date": value = base ?? new (session.date())(0); value.setTime(v ?? NaN); break;
        case "regexp": value = base ?? new RegExp(v, record.flags); value.lastIndex = record.at; break;
        case "set": case "frozenset":
          value = keep(base ?? new Set()); value.clear(); for (const x of v) value.add(read(x)); break;
        case "dict":
          // Without `map` it is a Python dict, which becomes an object if its keys allow.
          if (!record.map && v.every(([k]) => !isObject(k))) return fill(keep({}), v);
          value = keep(base ?? new Map()); value.clear(); for (const [k, x] of v) value.set(read(k), read(x)); break;
        case "object":
          value = base ?? create(record.proto === undefined ? Object.prototype : record.proto && (rebuilt(record.proto) ?? Object.prototype));
          fill(keep(value), v);
          break;
        default: throw new TypeError("ECMAScript has no value for a " + tag);
      }
      if (["freeze", "seal", "preventExtensions"].includes(record.lock)) Object[record.lock](value);
      return value;
    }
    return read;
  }

  return {
    harvest,
    runGlobalScript,
    decode: (record) => decoder(false)(record),
    send(value, lenient) {
      const out = [];
      encoder(lenient ? "show" : "send")(out, 0, value);
      return stringify(out[0]);
    },
    dump(lenient) {
      const into = encoder(lenient ? "show" : "keep"), variables = create(null);
      for (const name of keys(G).sort()) {
        try {
          into(variables, name, G[name]);
        } catch (error) {
          if (error instanceof InternalError) throw error;
          throw `the variable '${name}' cannot be kept: ${error.message}`;
        }
      }
      return stringify(session.drawn ? { variables, random: session.random } : { variables });
    },
    load({ variables, random }, migrating) {
      const read = decoder(migrating);
      if (!migrating) for (const name of keys(G)) if (!Object.hasOwn(variables, name)) delete G[name];
      for (const name of keys(variables)) {
        const value = read(variables[name]);
        if (constants.has(name) || (migrating && typeof G[name] === "function")) continue;
        if (getOwnPropertyDescriptor(G, name)?.enumerable) G[name] = value; else session.define(name, value);
      }
      if (random) Object.assign(session, { random, drawn: true });
    },
  };
})
