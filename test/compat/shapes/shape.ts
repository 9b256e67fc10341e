// A type or a JSON Schema, reduced to what a program can depend on. Names and files are no part of it.

/** A primitive (`string`), a literal (`"ask"`, `1`), a service, or `#` and the key of a node. `any` fits everything. */
export type Shape = string;

/** One of several shapes. The bounds are those of a JSON Schema. */
export interface Choice {
  readonly or: ReadonlyArray<Shape>;
  readonly min?: number;
  readonly max?: number;
  readonly pattern?: string;
}

/** An object, a function, a route, or another package's type with its arguments. */
export interface Structure {
  /** Another package's name for it, such as `Promise`. */
  readonly is?: string;
  /** Its members. The name of an optional one ends in `?`. */
  readonly has: Readonly<Record<string, Shape>>;
  /** What flows the other way: a function's parameters, a route's request. */
  readonly takes?: Shape;
  /** Programs get it from the product, and at most pass it back. */
  readonly made?: true;
}

export type Node = Choice | Structure;

/** All that a package offers. */
export interface Surface {
  /** What the product gives and a program consumes: values and routes. */
  readonly out: Record<string, Shape>;
  /** What a program writes. */
  readonly in: Record<string, Shape>;
  /** Named types. Which way each one flows is checked where a value uses it. */
  readonly either: Record<string, Shape>;
  readonly nodes: Record<string, Node>;
}

/** Collects nodes, and keeps equal ones once. */
export function makeTable() {
  const nodes: Record<string, Node> = {};
  const byContent = new Map<string, Shape>();
  const bySource = new Map<unknown, Shape | undefined>();
  let count = 0;

  function add(node: Node | Shape, key?: Shape): Shape {
    if (key !== undefined) nodes[key] = typeof node === "string" ? { or: [node] } : node;
    if (key !== undefined || typeof node === "string") return key ?? (node as Shape);
    const content = JSON.stringify(node);
    if (!byContent.has(content)) byContent.set(content, add(node, `#${++count}`));
    return byContent.get(content)!;
  }

  /** Describes `source` once. One that contains itself gets its key early. */
  function once(source: unknown, describe: () => Node | Shape): Shape {
    if (!bySource.has(source)) {
      bySource.set(source, undefined);
      const node = describe();
      bySource.set(source, add(node, bySource.get(source)));
    }
    if (bySource.get(source) === undefined) bySource.set(source, `#${++count}`);
    return bySource.get(source)!;
  }

  return { nodes, add, once };
}

export type Table = ReturnType<typeof makeTable>;
