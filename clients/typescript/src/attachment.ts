import { createReadStream } from "node:fs";
import { basename, extname } from "node:path";
import { fileURLToPath } from "node:url";
import { InvalidError } from "./errors.js";
import { refuseUnknown } from "./request.js";

/** A path, a `file:` URL, or the file's contents. */
export type FileSource = string | URL | Uint8Array | ArrayBuffer | Blob;

export interface AttachmentOptions {
  /** By default it comes from the first bytes, the Blob's type or the name, in that order. */
  mediaType?: string;
  /** What the model is told a file is called. An image has no name. */
  filename?: string;
  /** How closely the model looks at an image. The default is `auto`. */
  detail?: "auto" | "low" | "high" | (string & {});
}

/** A user's message that holds one file. */
export type Attachment = {
  role: "user";
  content: [
    | { type: "input_image"; image_url: string; detail: string }
    | { type: "input_file"; filename: string; file_data: string },
  ];
};

/** As base64, this much still fits the server's limit for a request. */
const LIMIT_MIB = 90;

const SIGNATURES = [
  [/^\x89PNG/, "image/png"],
  [/^\xff\xd8\xff/, "image/jpeg"],
  [/^GIF8[79]a/, "image/gif"],
  [/^RIFF.{4}WEBP/s, "image/webp"],
  [/^%PDF-/, "application/pdf"],
] as const;

const OFFICE = "application/vnd.openxmlformats-officedocument";
const EXTENSIONS = new Map([
  [".png", "image/png"],
  [".jpg", "image/jpeg"],
  [".jpeg", "image/jpeg"],
  [".gif", "image/gif"],
  [".webp", "image/webp"],
  [".pdf", "application/pdf"],
  [".txt", "text/plain"],
  [".md", "text/markdown"],
  [".csv", "text/csv"],
  [".html", "text/html"],
  [".xml", "text/xml"],
  [".json", "application/json"],
  [".docx", `${OFFICE}.wordprocessingml.document`],
  [".xlsx", `${OFFICE}.spreadsheetml.sheet`],
  [".pptx", `${OFFICE}.presentationml.presentation`],
]);

/** Reads an image or another file as an item of input, which goes beside the prompt. */
export async function attachment(
  source: FileSource,
  options: AttachmentOptions = {},
): Promise<Attachment> {
  const { mediaType, filename, detail = "auto", ...unknown } = options;
  refuseUnknown(unknown);
  const { bytes, name: ownName, type: ownType } = await load(source);
  const name = filename || ownName || "file";
  if (bytes.length === 0) throw new InvalidError(`cannot attach ${name}: it is empty`);

  const head = bytes.toString("latin1", 0, 12);
  const found =
    mediaType ||
    SIGNATURES.find(([signature]) => signature.test(head))?.[1] ||
    (ownType !== "application/octet-stream" && ownType) ||
    EXTENSIONS.get(extname(name).toLowerCase());
  const type = found?.replace(/;.*/s, "").trim().toLowerCase();
  if (!type || !/^[\w.+-]+\/[\w.+-]+$/.test(type)) {
    throw new InvalidError(`cannot attach ${name}: give a mediaType, such as "text/plain"`);
  }

  const url = `data:${type};base64,${bytes.toString("base64")}`;
  if (type.startsWith("image/")) {
    return { role: "user", content: [{ type: "input_image", image_url: url, detail }] };
  }
  const part = { type: "input_file", filename: withExtension(name, type), file_data: url } as const;
  return { role: "user", content: [part] };
}

/** Upstreams go by the name's extension. */
function withExtension(name: string, type: string): string {
  const extension = [...EXTENSIONS].find(([, known]) => known === type)?.[0] ?? "";
  return name.toLowerCase().endsWith(extension) ? name : name + extension;
}

async function load(source: FileSource): Promise<{ bytes: Buffer; name?: string; type?: string }> {
  if (typeof source === "string" || source instanceof URL) {
    const bytes = await readFile(source);
    return { bytes, name: basename(source instanceof URL ? fileURLToPath(source) : source) };
  }
  if (source instanceof Blob) {
    checkSize(source.size);
    const name = source instanceof File ? source.name : undefined;
    return { bytes: Buffer.from(await source.arrayBuffer()), name, type: source.type };
  }
  const view = source instanceof ArrayBuffer ? new Uint8Array(source) : source;
  if (!ArrayBuffer.isView(view)) throw new InvalidError("a file is a path, bytes or a Blob");
  checkSize(view.byteLength);
  return { bytes: Buffer.from(view.buffer, view.byteOffset, view.byteLength) };
}

async function readFile(path: string | URL): Promise<Buffer> {
  const chunks: Buffer[] = [];
  try {
    // A pipe has no size to check first, so the reading stops one byte past the limit.
    for await (const chunk of createReadStream(path, { end: LIMIT_MIB << 20 })) chunks.push(chunk);
  } catch (cause) {
    throw new InvalidError(`cannot read the file ${path}`, { cause });
  }
  const bytes = Buffer.concat(chunks);
  checkSize(bytes.length);
  return bytes;
}

function checkSize(size: number): void {
  if (size > LIMIT_MIB << 20) throw new InvalidError(`a file may have at most ${LIMIT_MIB} MiB`);
}
