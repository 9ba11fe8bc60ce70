import { readFileSync } from "node:fs";
import { type ChannelCredentials, credentials, Metadata } from "@grpc/grpc-js";
import { InvalidError } from "./errors.js";
import { refuseUnknown } from "./request.js";

export interface Settings {
  /** A bearer key, which goes with every call. */
  apiKey?: string;
  /** With an operator's key, the one tenant to see. Reading sessions needs it. */
  tenant?: string;
  /** PEM authorities to trust in place of Node's own. */
  caFile?: string;
  /** With `keyFile`, the PEM identity for mutual TLS. */
  certFile?: string;
  keyFile?: string;
  /** How long a call retries without progress. The default is 5 minutes. */
  retryForMs?: number;
  /** The same for a server that has never answered, unless the call names a run: 2 seconds. */
  connectForMs?: number;
  /** The silence after which a connection counts as dead. The default is 45 seconds. */
  idleLimitMs?: number;
  /** Told of each try that failed and is to be repeated. */
  onRetry?: (retry: { cause: string; pauseMs: number }) => void;
}

/** Settings that are checked and complete. */
export interface Config
  extends Required<Pick<Settings, `${"retryFor" | "connectFor" | "idleLimit"}Ms`>> {
  authority: string;
  credentials: ChannelCredentials;
  metadata: Metadata;
  onRetry: Settings["onRetry"];
}

export function configure(address: string, settings: Settings): Config {
  const {
    apiKey = "",
    tenant = "",
    caFile,
    certFile,
    keyFile,
    retryForMs = 300_000,
    connectForMs = 2_000,
    idleLimitMs = 45_000,
    onRetry,
    ...unknown
  } = settings;
  refuseUnknown(unknown);
  if (!(retryForMs >= 0 && connectForMs >= 0 && idleLimitMs > 0)) {
    throw new InvalidError("a time cannot be negative, and idleLimitMs cannot be zero");
  }

  const { scheme, authority } = split(address.trim());
  const hasCertificates = (caFile ?? certFile ?? keyFile) !== undefined;
  if (hasCertificates && scheme === "http:") {
    throw new InvalidError("certificates need an https:// address");
  }
  return {
    authority,
    credentials:
      hasCertificates || scheme === "https:"
        ? tls(caFile, certFile, keyFile)
        : credentials.createInsecure(),
    metadata: identity(apiKey.trim(), tenant.trim()),
    retryForMs,
    connectForMs,
    idleLimitMs,
    onRetry,
  };
}

const PORTS: Record<string, number> = { "http:": 80, "https:": 443, "grpc:": 50051 };

function split(address: string): { scheme: string; authority: string } {
  const text = address.includes("://") ? address : `grpc://${address}`;
  const url = URL.canParse(text) ? new URL(text) : undefined;
  const port = url && PORTS[url.protocol];
  // A resolver would read a bare port as an IP address.
  const hasHost = !/^\d*$/.test(url?.hostname ?? "");
  if (!url || !hasHost || !port || url.href.replace(/\/$/, "") !== `${url.protocol}//${url.host}`) {
    // The address is not repeated, because it may hold a password.
    throw new InvalidError("the server's address is not like `host:port` or `https://host:port`");
  }
  return { scheme: url.protocol, authority: `${url.hostname}:${url.port || port}` };
}

function tls(caFile?: string, certFile?: string, keyFile?: string): ChannelCredentials {
  if ((certFile === undefined) !== (keyFile === undefined)) {
    throw new InvalidError("certFile and keyFile go together");
  }
  return credentials.createSsl(
    pem(caFile, "CERTIFICATE"),
    pem(keyFile, "PRIVATE KEY"),
    pem(certFile, "CERTIFICATE"),
  );
}

function pem(file: string | undefined, section: string): Buffer | null {
  if (file === undefined) return null;
  let contents: Buffer;
  try {
    contents = readFileSync(file);
  } catch (cause) {
    throw new InvalidError(`cannot read ${file}`, { cause });
  }
  if (!contents.includes(`${section}-----`)) {
    throw new InvalidError(`${file} holds no PEM ${section}`);
  }
  return contents;
}

function identity(key: string, tenant: string): Metadata {
  const metadata = new Metadata();
  if (key) metadata.set("authorization", `Bearer ${printable("the API key", key)}`);
  if (tenant) metadata.set("continuo-tenant", printable("the tenant", tenant));
  return metadata;
}

function printable(subject: string, value: string): string {
  // gRPC's own complaint would quote the key.
  if (/[^ -~]/.test(value)) {
    throw new InvalidError(`${subject} holds a character that is not printable ASCII`);
  }
  return value;
}
