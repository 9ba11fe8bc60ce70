apiVersion: v2
name: continuo
description: Durable LLM calls, over gRPC and the OpenAI Responses API
type: application
version: 0.2.0
appVersion: 0.2.0
# The first release with the preStop sleep on by default. The image has no shell to sleep in.
kubeVersion: ">=1.30.0-0"
keywords: [llm, grpc, openai, durable, streaming]
