// A server whose replies a test writes, for what the simulator cannot be made to say.

import type { TestContext } from "node:test";
import { promisify } from "node:util";
import {
  create,
  type DescMessage,
  fromBinary,
  type MessageInitShape,
  type MessageShape,
  toBinary,
} from "@bufbuild/protobuf";
import { type handleUnaryCall, Server, ServerCredentials } from "@grpc/grpc-js";
import { Client, pb, RunState } from "continuo";

type Methods = typeof pb.RunService.method;
type Handlers = {
  [Name in keyof Methods]?: (
    request: MessageShape<Methods[Name]["input"]>,
  ) => MessageInitShape<Methods[Name]["output"]>;
};

export async function serve(test: TestContext, handlers: Handlers): Promise<Client> {
  const server = new Server();
  for (const [name, handler] of Object.entries({ listAgents: () => ({}), ...handlers })) {
    const method = pb.RunService.method[name as keyof Methods];
    const [input, output]: DescMessage[] = [method.input, method.output];
    const respond: handleUnaryCall<never, object> = ({ request }, reply) =>
      reply(null, handler(request));
    server.register(
      `/${pb.RunService.typeName}/${method.name}`,
      respond,
      (message) => Buffer.from(toBinary(output, create(output, message as never))),
      (bytes) => fromBinary(input, bytes) as never,
      "unary",
    );
  }
  const bind = promisify(server.bindAsync.bind(server));
  const port = await bind("127.0.0.1:0", ServerCredentials.createInsecure());
  test.after(() => server.forceShutdown());
  return new Client(`127.0.0.1:${port}`);
}

/** A server whose every run completes with these messages, and the requests that it has had. */
export async function answering(test: TestContext, ...messages: string[]) {
  const items = messages.map((text, outputIndex) => {
    const value = JSON.stringify({ content: [{ type: "output_text", text }] });
    return { outputIndex, type: "message", payload: { content: { case: "json" as const, value } } };
  });
  const reply = {
    run: { id: "run_1", state: RunState.COMPLETED },
    output: { text: messages.join(""), items },
  };
  const requests: pb.StartRunRequest[] = [];
  const client = await serve(test, {
    startRun(request) {
      requests.push(request);
      return reply;
    },
    pollRun: () => reply,
  });
  return { client, requests };
}
