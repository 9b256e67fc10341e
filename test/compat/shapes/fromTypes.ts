// Asks the compiler what a package's declarations mean.
import { join, sep } from "node:path";
import { API, ModuleKind, type Signature, type Symbol, SymbolFlags, type Type, TypeFlags } from "typescript/sync";
import type { Node, Shape, Structure, Surface, Table } from "./shape.ts";

/** The services that programs implement as well as call. The others they only call. */
const PORTS =
  /^"turnwise\/(AgentBackend|AgentRuntime|Credentials|JsonSchemas|Model|Sandbox|TranscriptStore|Workspace)"$/;

/** Interfaces that only the product makes, as it does every instance of a class. */
const HANDLES = new Set(["Step", "StepContext"]);

const ARGUMENTS: Record<string, ReadonlyArray<string>> = {
  Effect: ["<success>", "<error>", "<requirements>"],
  Stream: ["<element>", "<error>", "<requirements>"],
  Layer: ["<provides>", "<error>", "<requirements>"],
};

/** The exports of each entry, given as its name and its declaration file in `root`. */
export function fromTypes(root: string, entries: Record<string, string>, { add, once }: Table) {
  const api = new API({ cwd: root });
  const program = api.createProgram(
    Object.values(entries).map((file) => join(root, file)),
    { module: ModuleKind.NodeNext, strict: true, skipLibCheck: true, types: ["node"] },
  );
  const { checker } = program.getProject();

  const isFrom = (symbol: Symbol | undefined, directory: string) =>
    symbol?.declarations.some(({ path }) => path.includes(directory)) ?? false;
  const isForeign = (symbol: Symbol | undefined): symbol is Symbol =>
    symbol !== undefined && symbol.declarations.length > 0 && !isFrom(symbol, join(root, "dist") + sep);
  const memberOf = (type: Type, name: string) => {
    const symbol = type.getProperty(name);
    return symbol && checker.getTypeOfSymbol(symbol);
  };
  const resolved = (symbol: Symbol) => (symbol.flags & SymbolFlags.Alias ? checker.getAliasedSymbol(symbol) : symbol);

  function signature(call: Signature): Shape {
    const parameters = call.getParameters().map((symbol, index) => {
      const rest = call.hasRestParameter && index === call.parameters.length - 1;
      const optional = rest || checker.isOptionalParameter(symbol.valueDeclaration!.resolve() as never);
      return [`${index}${optional ? "?" : ""}`, shapeOf(checker.getTypeOfSymbol(symbol))];
    });
    return add({
      takes: add({ has: Object.fromEntries(parameters) }),
      has: { returns: shapeOf(call.getReturnType()) },
    });
  }

  /** Its members, less those that Effect gives to every error, service and layer. */
  function own(type: Type): Structure {
    const has: Record<string, Shape> = {};
    for (const symbol of type.getProperties()) {
      const inherited = isFrom(symbol, "/node_modules/effect/") && !["_tag", "key", "Service"].includes(symbol.name);
      if (inherited || symbol.flags & SymbolFlags.Prototype || symbol.name.includes("#")) continue;
      const name = symbol.name.replace(/^__@(\w+)@\d+$/, "[$1]");
      has[symbol.flags & SymbolFlags.Optional ? `${name}?` : name] = shapeOf(checker.getTypeOfSymbol(symbol));
    }
    for (const { keyType, valueType } of type.getIndexInfos()) has[`[${shapeOf(keyType)}]?`] = shapeOf(valueType);
    for (const [key, calls] of Object.entries({ call: type.getCallSignatures(), new: type.getConstructSignatures() })) {
      if (calls.length > 0)
        has[`<${key}>`] = calls.length > 1 ? add({ or: calls.map(signature) }) : signature(calls[0]!);
    }
    return { has };
  }

  /** Another package's type is known by its name and its arguments. */
  function foreign(type: Type): Structure | undefined {
    const alias = type.getAliasSymbol();
    if (isForeign(alias) && type.getAliasTypeArguments().length === 0) return { is: alias.name, has: {} };
    const symbol = type.getSymbol();
    if (!isForeign(symbol) || !(symbol.flags & (SymbolFlags.Interface | SymbolFlags.Class))) return undefined;
    const given = type.isTypeReference() ? checker.getTypeArguments(type).map(shapeOf) : [];
    const { "<provides>": takes, ...has } = Object.fromEntries(
      given.map((shape, index) => [ARGUMENTS[symbol.name]?.[index] ?? `<${index}>`, shape]),
    );
    if (symbol.name === "Array") return { is: "ReadonlyArray", has: { ...has, push: "any" } };
    return { is: symbol.name, has, takes };
  }

  function describe(type: Type): Node | Shape {
    if (type.isErrorType()) throw new Error("The package's declarations do not compile.");
    // What depends on a type parameter is left to the compiler, and the release's own programs.
    if (type.flags & TypeFlags.InstantiableNonPrimitive || type.isIndexType()) return "any";
    if (type.flags & TypeFlags.Never) return { or: [] };
    if (type.isUnionType()) return { or: type.getTypes().map(shapeOf).sort() };
    if (type.isIntersectionType()) {
      const primitive = type.getTypes().find((part) => !part.isObjectType());
      if (primitive) return shapeOf(primitive);
    } else if (!type.isObjectType()) return checker.typeToString(type);
    if (type.isTupleType()) return { has: Object.fromEntries(checker.getTypeArguments(type).map(shapeOf).entries()) };

    // The type of the same name says what a schema holds.
    if (type.getProperty("ast") && type.getProperty("Encoded")) {
      const parts = ["fields", "literals", "members"].filter((name) => type.getProperty(name));
      return { is: "Schema", has: Object.fromEntries(parts.map((name) => [name, "any"])) };
    }
    const key = type.getProperty("Service") && memberOf(type, "key");
    if (key && type.getConstructSignatures().length === 0) return `the service ${shapeOf(key)}`;
    if (key) {
      const { "<new>": _, ...has } = own(type).has;
      return { has, takes: PORTS.test(shapeOf(key)) ? has.Service : undefined };
    }

    const symbol = type.getSymbol();
    const isInstance = symbol && symbol.flags & SymbolFlags.Class && type.getConstructSignatures().length === 0;
    const base = type.isIntersectionType() ? type.getTypes().map(foreign).find(Boolean) : foreign(type);
    if (base && (!type.isIntersectionType() || base.is === "ReadonlyArray")) return base;
    const made = isInstance || HANDLES.has(symbol?.name ?? "") || undefined;
    return { ...base, has: { ...base?.has, ...own(type).has }, made };
  }

  const shapeOf = (type: Type): Shape => once(type.id, () => describe(type));

  /** A generic type is like a function of its arguments. */
  function declared(symbol: Symbol): Shape {
    const node = symbol.declarations.map((handle) => handle.resolve()).find((node) => "typeParameters" in node!);
    const parameters =
      (node as { typeParameters?: Array<{ defaultType?: unknown }> } | undefined)?.typeParameters ?? [];
    const has = Object.fromEntries(
      parameters.map(({ defaultType }, index) => [`${index}${defaultType ? "?" : ""}`, "any"]),
    );
    return add({ takes: add({ has }), has: {} });
  }

  const surface: Pick<Surface, "out" | "either"> = { out: {}, either: {} };
  function collect(module: Symbol, prefix: string) {
    for (const exported of checker.getExportsOfModule(module).toSorted((a, b) => a.name.localeCompare(b.name, "en"))) {
      const [symbol, name] = [resolved(exported), `${prefix}${exported.name}`];
      if (symbol.flags & SymbolFlags.Value && !isTypeOnly(exported)) {
        surface.out[name] = shapeOf(checker.getTypeOfSymbol(symbol));
      }
      if (symbol.flags & SymbolFlags.Module) collect(symbol, `${name}.`);
      if (symbol.flags & SymbolFlags.Type) {
        surface.either[`type ${name}`] = shapeOf(checker.getDeclaredTypeOfSymbol(symbol));
        surface.out[`type ${name}<>`] = declared(symbol);
      }
    }
  }

  /** Whether `export type` stands anywhere between an export and its declaration. */
  function isTypeOnly(symbol: Symbol): boolean {
    if (!(symbol.flags & SymbolFlags.Alias)) return false;
    const node = symbol.declarations[0]!.resolve()!;
    const marked = [node, node.parent.parent].some((part) => part && "isTypeOnly" in part && part.isTypeOnly);
    return marked || isTypeOnly(checker.getImmediateAliasedSymbol(symbol)!);
  }

  try {
    for (const [entry, file] of Object.entries(entries)) {
      collect(checker.getSymbolAtLocation(program.getSourceFile(join(root, file))!)!, `${entry} `);
    }
    return surface;
  } finally {
    api.close();
  }
}
