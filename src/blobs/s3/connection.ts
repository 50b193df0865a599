import { setTimeout } from "node:timers/promises";
import { ListObjectsV2Command, S3Client, type S3ClientConfig, S3ServiceException } from "@aws-sdk/client-s3";
import PQueue from "p-queue";
import { causeOf, OperatorError } from "../../protocol/errors.ts";
import { limits } from "../../protocol/limits.ts";
import { timeoutSignal } from "../../protocol/timeout.ts";
import { Unavailable } from "../../protocol/unavailable.ts";
import type { S3Address } from "./address.ts";

type Request<T> = (client: S3Client, options: { abortSignal: AbortSignal }) => Promise<T>;

const silence = "the server does not answer";

/** Answers that are about one object, and say nothing against the service. */
const answers = new Set(["NoSuchKey", "InvalidRange"]);

/** The way to one bucket. It bounds how many requests run and wait, how long each takes, and how often it is tried. */
export class S3Connection {
  readonly #address: S3Address;
  readonly #client: S3Client;
  readonly #queue = new PQueue({ concurrency: limits.s3RequestsAtOnceMax });
  #isDown = false;
  #probe: Promise<void> | undefined;

  constructor(address: S3Address, env: NodeJS.ProcessEnv) {
    this.#address = address;
    this.#client = new S3Client(clientConfig(env));
  }

  /** Rejects with S3's own error if that is one of `answers`, and otherwise with `Unavailable`. */
  async send<T>(request: Request<T>): Promise<T> {
    if (this.#isDown) await this.#glance();
    if (this.#queue.size >= limits.s3RequestsWaitingMax) throw this.#unavailable("too many requests are waiting");
    const abortSignal = timeoutSignal(limits.s3RequestMs);
    return this.#queue.add(async () => {
      if (abortSignal.aborted) throw this.#unavailable("the requests before this one took too long");
      for (let tries = 1; ; tries++) {
        if (this.#isDown) await this.#recover();
        try {
          return await request(this.#client, { abortSignal });
        } catch (error) {
          if (error instanceof S3ServiceException && answers.has(error.name)) throw error;
          if (!isPassing(error)) throw this.#unavailable(reasonOf(error), error);
          const isLast = tries === limits.s3TriesMax || abortSignal.aborted;
          this.#isDown ||= isLast || (error instanceof Error && error.name === "TimeoutError");
          if (isLast) throw this.#unavailable(abortSignal.aborted ? "it took too long" : reasonOf(error), error);
        }
        await setTimeout(limits.s3RetryMs * 2 ** (tries - 1) * (0.5 + Math.random()));
      }
    });
  }

  /** Some callers are inside a transaction, so a new request hardly waits to learn whether an outage is over. */
  async #glance(): Promise<void> {
    await Promise.race([this.#recover(), setTimeout(limits.s3GlanceMs)]);
    if (this.#isDown) throw this.#unavailable(silence);
  }

  /** During an outage all callers share one brief request. */
  #recover(): Promise<void> {
    const { bucket: Bucket, prefix: Prefix } = this.#address;
    this.#probe ??= this.#client
      .send(new ListObjectsV2Command({ Bucket, Prefix, MaxKeys: 1 }), {
        abortSignal: timeoutSignal(limits.s3ProbeMs),
      })
      .then(
        () => void (this.#isDown = false),
        (error: unknown) => Promise.reject(this.#unavailable(reasonOf(error), error)),
      )
      .finally(() => (this.#probe = undefined));
    return this.#probe;
  }

  #unavailable(reason: string, cause?: unknown): Unavailable {
    const forClients = "Drover cannot reach its file storage. Try again.";
    return new Unavailable(`Cannot use the S3 bucket ${this.#address.bucket}: ${reason}.`, { forClients, cause });
  }
}

/** Without keys, the SDK looks for a profile, and then for the role of the pod, task or machine. */
function clientConfig(env: NodeJS.ProcessEnv): S3ClientConfig {
  const { AWS_ACCESS_KEY_ID: accessKeyId, AWS_SECRET_ACCESS_KEY: secretAccessKey } = env;
  if (!accessKeyId !== !secretAccessKey)
    throw new OperatorError("Set both AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or neither to use a role.");
  const endpoint = env.AWS_ENDPOINT_URL_S3 || env.AWS_ENDPOINT_URL || undefined;
  if (endpoint && !(/^https?:\/\/[^@]+$/.test(endpoint) && URL.canParse(endpoint)))
    throw new OperatorError("AWS_ENDPOINT_URL must look like https://HOST[:PORT].");
  const agent = { keepAlive: true, maxSockets: Number.POSITIVE_INFINITY, proxyEnv: env };
  return {
    credentials:
      accessKeyId && secretAccessKey
        ? { accessKeyId, secretAccessKey, sessionToken: env.AWS_SESSION_TOKEN || undefined }
        : undefined,
    region: env.AWS_REGION || env.AWS_DEFAULT_REGION || "us-east-1",
    endpoint,
    // Few servers but Amazon's have a host name for each bucket.
    forcePathStyle: endpoint !== undefined,
    // The SDK would not try again after a reply that breaks off, so all tries are counted in `send`.
    maxAttempts: 1,
    // The signature covers the content already, and not every server knows the newer checksums.
    requestChecksumCalculation: "WHEN_REQUIRED",
    responseChecksumValidation: "WHEN_REQUIRED",
    expectContinueHeader: false,
    requestHandler: {
      connectionTimeout: limits.s3SilenceMs,
      socketTimeout: limits.s3SilenceMs,
      httpAgent: agent,
      httpsAgent: agent,
    },
  };
}

/** The SDK reports an error inside a 200, as a copy can have, with 503. After a skew it has set its clock right. */
function isPassing(error: unknown): boolean {
  if (!(error instanceof S3ServiceException)) return true;
  const status = error.$metadata.httpStatusCode ?? 500;
  const passing = ["RequestTimeout", "RequestTimeTooSkewed", "OperationAborted"];
  return status >= 500 || status === 429 || passing.includes(error.name);
}

const hints: Readonly<Record<string, string>> = {
  NoSuchBucket: "there is no such bucket",
  InvalidAccessKeyId: "the server does not know AWS_ACCESS_KEY_ID",
  SignatureDoesNotMatch: "AWS_SECRET_ACCESS_KEY does not go with AWS_ACCESS_KEY_ID",
  AccessDenied: "access is denied, and Drover needs s3:ListBucket, s3:GetObject, s3:PutObject and s3:DeleteObject",
  PermanentRedirect: "it is in another region, so set AWS_REGION",
  AuthorizationHeaderMalformed: "it is in another region, so set AWS_REGION",
  CredentialsProviderError: "no role was found, so set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY",
  TimeoutError: silence,
  AbortError: silence,
};

/** A server's own words are left out, as they can repeat what was signed. */
function reasonOf(error: unknown): string {
  const hint = error instanceof Error ? hints[error.name] : undefined;
  if (hint || !(error instanceof S3ServiceException)) return hint ?? causeOf(error).split("\n", 1).join("");
  return `the server answered ${error.$metadata.httpStatusCode} ${error.name}`;
}
