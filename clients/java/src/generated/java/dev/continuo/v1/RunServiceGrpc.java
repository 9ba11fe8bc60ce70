package dev.continuo.v1;

import static io.grpc.MethodDescriptor.generateFullMethodName;

/**
 * <pre>
 * Runs model requests in the background. A run outlives the call that started it, the
 * connections that watch it and the process that drives it.
 * A resume token names a position in one run. It is opaque, safe to store, valid for both
 * PollRun and StreamRun, and grants no access. An empty token means that the run has settled:
 * read `Run.state` to learn how.
 * An operator's key reads and cancels the runs of every tenant, or of the one that the call's
 * `continuo-tenant` metadata names. It has to name one to read sessions.
 * </pre>
 */
@io.grpc.stub.annotations.GrpcGenerated
public final class RunServiceGrpc {

  private RunServiceGrpc() {}

  public static final java.lang.String SERVICE_NAME = "continuo.v1.RunService";

  // Static method descriptors that strictly reflect the proto.
  private static volatile io.grpc.MethodDescriptor<dev.continuo.v1.StartRunRequest,
      dev.continuo.v1.StartRunResponse> getStartRunMethod;

  @io.grpc.stub.annotations.RpcMethod(
      fullMethodName = SERVICE_NAME + '/' + "StartRun",
      requestType = dev.continuo.v1.StartRunRequest.class,
      responseType = dev.continuo.v1.StartRunResponse.class,
      methodType = io.grpc.MethodDescriptor.MethodType.UNARY)
  public static io.grpc.MethodDescriptor<dev.continuo.v1.StartRunRequest,
      dev.continuo.v1.StartRunResponse> getStartRunMethod() {
    io.grpc.MethodDescriptor<dev.continuo.v1.StartRunRequest, dev.continuo.v1.StartRunResponse> getStartRunMethod;
    if ((getStartRunMethod = RunServiceGrpc.getStartRunMethod) == null) {
      synchronized (RunServiceGrpc.class) {
        if ((getStartRunMethod = RunServiceGrpc.getStartRunMethod) == null) {
          RunServiceGrpc.getStartRunMethod = getStartRunMethod =
              io.grpc.MethodDescriptor.<dev.continuo.v1.StartRunRequest, dev.continuo.v1.StartRunResponse>newBuilder()
              .setType(io.grpc.MethodDescriptor.MethodType.UNARY)
              .setFullMethodName(generateFullMethodName(SERVICE_NAME, "StartRun"))
              .setSampledToLocalTracing(true)
              .setRequestMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  dev.continuo.v1.StartRunRequest.getDefaultInstance()))
              .setResponseMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  dev.continuo.v1.StartRunResponse.getDefaultInstance()))
              .setSchemaDescriptor(new RunServiceMethodDescriptorSupplier("StartRun"))
              .build();
        }
      }
    }
    return getStartRunMethod;
  }

  private static volatile io.grpc.MethodDescriptor<dev.continuo.v1.PollRunRequest,
      dev.continuo.v1.PollRunResponse> getPollRunMethod;

  @io.grpc.stub.annotations.RpcMethod(
      fullMethodName = SERVICE_NAME + '/' + "PollRun",
      requestType = dev.continuo.v1.PollRunRequest.class,
      responseType = dev.continuo.v1.PollRunResponse.class,
      methodType = io.grpc.MethodDescriptor.MethodType.UNARY)
  public static io.grpc.MethodDescriptor<dev.continuo.v1.PollRunRequest,
      dev.continuo.v1.PollRunResponse> getPollRunMethod() {
    io.grpc.MethodDescriptor<dev.continuo.v1.PollRunRequest, dev.continuo.v1.PollRunResponse> getPollRunMethod;
    if ((getPollRunMethod = RunServiceGrpc.getPollRunMethod) == null) {
      synchronized (RunServiceGrpc.class) {
        if ((getPollRunMethod = RunServiceGrpc.getPollRunMethod) == null) {
          RunServiceGrpc.getPollRunMethod = getPollRunMethod =
              io.grpc.MethodDescriptor.<dev.continuo.v1.PollRunRequest, dev.continuo.v1.PollRunResponse>newBuilder()
              .setType(io.grpc.MethodDescriptor.MethodType.UNARY)
              .setFullMethodName(generateFullMethodName(SERVICE_NAME, "PollRun"))
              .setSampledToLocalTracing(true)
              .setRequestMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  dev.continuo.v1.PollRunRequest.getDefaultInstance()))
              .setResponseMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  dev.continuo.v1.PollRunResponse.getDefaultInstance()))
              .setSchemaDescriptor(new RunServiceMethodDescriptorSupplier("PollRun"))
              .build();
        }
      }
    }
    return getPollRunMethod;
  }

  private static volatile io.grpc.MethodDescriptor<dev.continuo.v1.StreamRunRequest,
      dev.continuo.v1.StreamRunResponse> getStreamRunMethod;

  @io.grpc.stub.annotations.RpcMethod(
      fullMethodName = SERVICE_NAME + '/' + "StreamRun",
      requestType = dev.continuo.v1.StreamRunRequest.class,
      responseType = dev.continuo.v1.StreamRunResponse.class,
      methodType = io.grpc.MethodDescriptor.MethodType.SERVER_STREAMING)
  public static io.grpc.MethodDescriptor<dev.continuo.v1.StreamRunRequest,
      dev.continuo.v1.StreamRunResponse> getStreamRunMethod() {
    io.grpc.MethodDescriptor<dev.continuo.v1.StreamRunRequest, dev.continuo.v1.StreamRunResponse> getStreamRunMethod;
    if ((getStreamRunMethod = RunServiceGrpc.getStreamRunMethod) == null) {
      synchronized (RunServiceGrpc.class) {
        if ((getStreamRunMethod = RunServiceGrpc.getStreamRunMethod) == null) {
          RunServiceGrpc.getStreamRunMethod = getStreamRunMethod =
              io.grpc.MethodDescriptor.<dev.continuo.v1.StreamRunRequest, dev.continuo.v1.StreamRunResponse>newBuilder()
              .setType(io.grpc.MethodDescriptor.MethodType.SERVER_STREAMING)
              .setFullMethodName(generateFullMethodName(SERVICE_NAME, "StreamRun"))
              .setSampledToLocalTracing(true)
              .setRequestMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  dev.continuo.v1.StreamRunRequest.getDefaultInstance()))
              .setResponseMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  dev.continuo.v1.StreamRunResponse.getDefaultInstance()))
              .setSchemaDescriptor(new RunServiceMethodDescriptorSupplier("StreamRun"))
              .build();
        }
      }
    }
    return getStreamRunMethod;
  }

  private static volatile io.grpc.MethodDescriptor<dev.continuo.v1.CancelRunRequest,
      dev.continuo.v1.CancelRunResponse> getCancelRunMethod;

  @io.grpc.stub.annotations.RpcMethod(
      fullMethodName = SERVICE_NAME + '/' + "CancelRun",
      requestType = dev.continuo.v1.CancelRunRequest.class,
      responseType = dev.continuo.v1.CancelRunResponse.class,
      methodType = io.grpc.MethodDescriptor.MethodType.UNARY)
  public static io.grpc.MethodDescriptor<dev.continuo.v1.CancelRunRequest,
      dev.continuo.v1.CancelRunResponse> getCancelRunMethod() {
    io.grpc.MethodDescriptor<dev.continuo.v1.CancelRunRequest, dev.continuo.v1.CancelRunResponse> getCancelRunMethod;
    if ((getCancelRunMethod = RunServiceGrpc.getCancelRunMethod) == null) {
      synchronized (RunServiceGrpc.class) {
        if ((getCancelRunMethod = RunServiceGrpc.getCancelRunMethod) == null) {
          RunServiceGrpc.getCancelRunMethod = getCancelRunMethod =
              io.grpc.MethodDescriptor.<dev.continuo.v1.CancelRunRequest, dev.continuo.v1.CancelRunResponse>newBuilder()
              .setType(io.grpc.MethodDescriptor.MethodType.UNARY)
              .setFullMethodName(generateFullMethodName(SERVICE_NAME, "CancelRun"))
              .setSampledToLocalTracing(true)
              .setRequestMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  dev.continuo.v1.CancelRunRequest.getDefaultInstance()))
              .setResponseMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  dev.continuo.v1.CancelRunResponse.getDefaultInstance()))
              .setSchemaDescriptor(new RunServiceMethodDescriptorSupplier("CancelRun"))
              .build();
        }
      }
    }
    return getCancelRunMethod;
  }

  private static volatile io.grpc.MethodDescriptor<dev.continuo.v1.CancelRunsRequest,
      dev.continuo.v1.CancelRunsResponse> getCancelRunsMethod;

  @io.grpc.stub.annotations.RpcMethod(
      fullMethodName = SERVICE_NAME + '/' + "CancelRuns",
      requestType = dev.continuo.v1.CancelRunsRequest.class,
      responseType = dev.continuo.v1.CancelRunsResponse.class,
      methodType = io.grpc.MethodDescriptor.MethodType.UNARY)
  public static io.grpc.MethodDescriptor<dev.continuo.v1.CancelRunsRequest,
      dev.continuo.v1.CancelRunsResponse> getCancelRunsMethod() {
    io.grpc.MethodDescriptor<dev.continuo.v1.CancelRunsRequest, dev.continuo.v1.CancelRunsResponse> getCancelRunsMethod;
    if ((getCancelRunsMethod = RunServiceGrpc.getCancelRunsMethod) == null) {
      synchronized (RunServiceGrpc.class) {
        if ((getCancelRunsMethod = RunServiceGrpc.getCancelRunsMethod) == null) {
          RunServiceGrpc.getCancelRunsMethod = getCancelRunsMethod =
              io.grpc.MethodDescriptor.<dev.continuo.v1.CancelRunsRequest, dev.continuo.v1.CancelRunsResponse>newBuilder()
              .setType(io.grpc.MethodDescriptor.MethodType.UNARY)
              .setFullMethodName(generateFullMethodName(SERVICE_NAME, "CancelRuns"))
              .setSampledToLocalTracing(true)
              .setRequestMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  dev.continuo.v1.CancelRunsRequest.getDefaultInstance()))
              .setResponseMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  dev.continuo.v1.CancelRunsResponse.getDefaultInstance()))
              .setSchemaDescriptor(new RunServiceMethodDescriptorSupplier("CancelRuns"))
              .build();
        }
      }
    }
    return getCancelRunsMethod;
  }

  private static volatile io.grpc.MethodDescriptor<dev.continuo.v1.DescribeRunRequest,
      dev.continuo.v1.DescribeRunResponse> getDescribeRunMethod;

  @io.grpc.stub.annotations.RpcMethod(
      fullMethodName = SERVICE_NAME + '/' + "DescribeRun",
      requestType = dev.continuo.v1.DescribeRunRequest.class,
      responseType = dev.continuo.v1.DescribeRunResponse.class,
      methodType = io.grpc.MethodDescriptor.MethodType.UNARY)
  public static io.grpc.MethodDescriptor<dev.continuo.v1.DescribeRunRequest,
      dev.continuo.v1.DescribeRunResponse> getDescribeRunMethod() {
    io.grpc.MethodDescriptor<dev.continuo.v1.DescribeRunRequest, dev.continuo.v1.DescribeRunResponse> getDescribeRunMethod;
    if ((getDescribeRunMethod = RunServiceGrpc.getDescribeRunMethod) == null) {
      synchronized (RunServiceGrpc.class) {
        if ((getDescribeRunMethod = RunServiceGrpc.getDescribeRunMethod) == null) {
          RunServiceGrpc.getDescribeRunMethod = getDescribeRunMethod =
              io.grpc.MethodDescriptor.<dev.continuo.v1.DescribeRunRequest, dev.continuo.v1.DescribeRunResponse>newBuilder()
              .setType(io.grpc.MethodDescriptor.MethodType.UNARY)
              .setFullMethodName(generateFullMethodName(SERVICE_NAME, "DescribeRun"))
              .setSampledToLocalTracing(true)
              .setRequestMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  dev.continuo.v1.DescribeRunRequest.getDefaultInstance()))
              .setResponseMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  dev.continuo.v1.DescribeRunResponse.getDefaultInstance()))
              .setSchemaDescriptor(new RunServiceMethodDescriptorSupplier("DescribeRun"))
              .build();
        }
      }
    }
    return getDescribeRunMethod;
  }

  private static volatile io.grpc.MethodDescriptor<dev.continuo.v1.GetUsageRequest,
      dev.continuo.v1.GetUsageResponse> getGetUsageMethod;

  @io.grpc.stub.annotations.RpcMethod(
      fullMethodName = SERVICE_NAME + '/' + "GetUsage",
      requestType = dev.continuo.v1.GetUsageRequest.class,
      responseType = dev.continuo.v1.GetUsageResponse.class,
      methodType = io.grpc.MethodDescriptor.MethodType.UNARY)
  public static io.grpc.MethodDescriptor<dev.continuo.v1.GetUsageRequest,
      dev.continuo.v1.GetUsageResponse> getGetUsageMethod() {
    io.grpc.MethodDescriptor<dev.continuo.v1.GetUsageRequest, dev.continuo.v1.GetUsageResponse> getGetUsageMethod;
    if ((getGetUsageMethod = RunServiceGrpc.getGetUsageMethod) == null) {
      synchronized (RunServiceGrpc.class) {
        if ((getGetUsageMethod = RunServiceGrpc.getGetUsageMethod) == null) {
          RunServiceGrpc.getGetUsageMethod = getGetUsageMethod =
              io.grpc.MethodDescriptor.<dev.continuo.v1.GetUsageRequest, dev.continuo.v1.GetUsageResponse>newBuilder()
              .setType(io.grpc.MethodDescriptor.MethodType.UNARY)
              .setFullMethodName(generateFullMethodName(SERVICE_NAME, "GetUsage"))
              .setSampledToLocalTracing(true)
              .setRequestMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  dev.continuo.v1.GetUsageRequest.getDefaultInstance()))
              .setResponseMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  dev.continuo.v1.GetUsageResponse.getDefaultInstance()))
              .setSchemaDescriptor(new RunServiceMethodDescriptorSupplier("GetUsage"))
              .build();
        }
      }
    }
    return getGetUsageMethod;
  }

  private static volatile io.grpc.MethodDescriptor<dev.continuo.v1.ReadBlobRequest,
      dev.continuo.v1.ReadBlobResponse> getReadBlobMethod;

  @io.grpc.stub.annotations.RpcMethod(
      fullMethodName = SERVICE_NAME + '/' + "ReadBlob",
      requestType = dev.continuo.v1.ReadBlobRequest.class,
      responseType = dev.continuo.v1.ReadBlobResponse.class,
      methodType = io.grpc.MethodDescriptor.MethodType.SERVER_STREAMING)
  public static io.grpc.MethodDescriptor<dev.continuo.v1.ReadBlobRequest,
      dev.continuo.v1.ReadBlobResponse> getReadBlobMethod() {
    io.grpc.MethodDescriptor<dev.continuo.v1.ReadBlobRequest, dev.continuo.v1.ReadBlobResponse> getReadBlobMethod;
    if ((getReadBlobMethod = RunServiceGrpc.getReadBlobMethod) == null) {
      synchronized (RunServiceGrpc.class) {
        if ((getReadBlobMethod = RunServiceGrpc.getReadBlobMethod) == null) {
          RunServiceGrpc.getReadBlobMethod = getReadBlobMethod =
              io.grpc.MethodDescriptor.<dev.continuo.v1.ReadBlobRequest, dev.continuo.v1.ReadBlobResponse>newBuilder()
              .setType(io.grpc.MethodDescriptor.MethodType.SERVER_STREAMING)
              .setFullMethodName(generateFullMethodName(SERVICE_NAME, "ReadBlob"))
              .setSampledToLocalTracing(true)
              .setRequestMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  dev.continuo.v1.ReadBlobRequest.getDefaultInstance()))
              .setResponseMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  dev.continuo.v1.ReadBlobResponse.getDefaultInstance()))
              .setSchemaDescriptor(new RunServiceMethodDescriptorSupplier("ReadBlob"))
              .build();
        }
      }
    }
    return getReadBlobMethod;
  }

  private static volatile io.grpc.MethodDescriptor<dev.continuo.v1.ListRunsRequest,
      dev.continuo.v1.ListRunsResponse> getListRunsMethod;

  @io.grpc.stub.annotations.RpcMethod(
      fullMethodName = SERVICE_NAME + '/' + "ListRuns",
      requestType = dev.continuo.v1.ListRunsRequest.class,
      responseType = dev.continuo.v1.ListRunsResponse.class,
      methodType = io.grpc.MethodDescriptor.MethodType.UNARY)
  public static io.grpc.MethodDescriptor<dev.continuo.v1.ListRunsRequest,
      dev.continuo.v1.ListRunsResponse> getListRunsMethod() {
    io.grpc.MethodDescriptor<dev.continuo.v1.ListRunsRequest, dev.continuo.v1.ListRunsResponse> getListRunsMethod;
    if ((getListRunsMethod = RunServiceGrpc.getListRunsMethod) == null) {
      synchronized (RunServiceGrpc.class) {
        if ((getListRunsMethod = RunServiceGrpc.getListRunsMethod) == null) {
          RunServiceGrpc.getListRunsMethod = getListRunsMethod =
              io.grpc.MethodDescriptor.<dev.continuo.v1.ListRunsRequest, dev.continuo.v1.ListRunsResponse>newBuilder()
              .setType(io.grpc.MethodDescriptor.MethodType.UNARY)
              .setFullMethodName(generateFullMethodName(SERVICE_NAME, "ListRuns"))
              .setSampledToLocalTracing(true)
              .setRequestMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  dev.continuo.v1.ListRunsRequest.getDefaultInstance()))
              .setResponseMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  dev.continuo.v1.ListRunsResponse.getDefaultInstance()))
              .setSchemaDescriptor(new RunServiceMethodDescriptorSupplier("ListRuns"))
              .build();
        }
      }
    }
    return getListRunsMethod;
  }

  private static volatile io.grpc.MethodDescriptor<dev.continuo.v1.DeleteRunRequest,
      dev.continuo.v1.DeleteRunResponse> getDeleteRunMethod;

  @io.grpc.stub.annotations.RpcMethod(
      fullMethodName = SERVICE_NAME + '/' + "DeleteRun",
      requestType = dev.continuo.v1.DeleteRunRequest.class,
      responseType = dev.continuo.v1.DeleteRunResponse.class,
      methodType = io.grpc.MethodDescriptor.MethodType.UNARY)
  public static io.grpc.MethodDescriptor<dev.continuo.v1.DeleteRunRequest,
      dev.continuo.v1.DeleteRunResponse> getDeleteRunMethod() {
    io.grpc.MethodDescriptor<dev.continuo.v1.DeleteRunRequest, dev.continuo.v1.DeleteRunResponse> getDeleteRunMethod;
    if ((getDeleteRunMethod = RunServiceGrpc.getDeleteRunMethod) == null) {
      synchronized (RunServiceGrpc.class) {
        if ((getDeleteRunMethod = RunServiceGrpc.getDeleteRunMethod) == null) {
          RunServiceGrpc.getDeleteRunMethod = getDeleteRunMethod =
              io.grpc.MethodDescriptor.<dev.continuo.v1.DeleteRunRequest, dev.continuo.v1.DeleteRunResponse>newBuilder()
              .setType(io.grpc.MethodDescriptor.MethodType.UNARY)
              .setFullMethodName(generateFullMethodName(SERVICE_NAME, "DeleteRun"))
              .setSampledToLocalTracing(true)
              .setRequestMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  dev.continuo.v1.DeleteRunRequest.getDefaultInstance()))
              .setResponseMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  dev.continuo.v1.DeleteRunResponse.getDefaultInstance()))
              .setSchemaDescriptor(new RunServiceMethodDescriptorSupplier("DeleteRun"))
              .build();
        }
      }
    }
    return getDeleteRunMethod;
  }

  private static volatile io.grpc.MethodDescriptor<dev.continuo.v1.ListAgentsRequest,
      dev.continuo.v1.ListAgentsResponse> getListAgentsMethod;

  @io.grpc.stub.annotations.RpcMethod(
      fullMethodName = SERVICE_NAME + '/' + "ListAgents",
      requestType = dev.continuo.v1.ListAgentsRequest.class,
      responseType = dev.continuo.v1.ListAgentsResponse.class,
      methodType = io.grpc.MethodDescriptor.MethodType.UNARY)
  public static io.grpc.MethodDescriptor<dev.continuo.v1.ListAgentsRequest,
      dev.continuo.v1.ListAgentsResponse> getListAgentsMethod() {
    io.grpc.MethodDescriptor<dev.continuo.v1.ListAgentsRequest, dev.continuo.v1.ListAgentsResponse> getListAgentsMethod;
    if ((getListAgentsMethod = RunServiceGrpc.getListAgentsMethod) == null) {
      synchronized (RunServiceGrpc.class) {
        if ((getListAgentsMethod = RunServiceGrpc.getListAgentsMethod) == null) {
          RunServiceGrpc.getListAgentsMethod = getListAgentsMethod =
              io.grpc.MethodDescriptor.<dev.continuo.v1.ListAgentsRequest, dev.continuo.v1.ListAgentsResponse>newBuilder()
              .setType(io.grpc.MethodDescriptor.MethodType.UNARY)
              .setFullMethodName(generateFullMethodName(SERVICE_NAME, "ListAgents"))
              .setSampledToLocalTracing(true)
              .setRequestMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  dev.continuo.v1.ListAgentsRequest.getDefaultInstance()))
              .setResponseMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  dev.continuo.v1.ListAgentsResponse.getDefaultInstance()))
              .setSchemaDescriptor(new RunServiceMethodDescriptorSupplier("ListAgents"))
              .build();
        }
      }
    }
    return getListAgentsMethod;
  }

  private static volatile io.grpc.MethodDescriptor<dev.continuo.v1.GetAnswerRequest,
      dev.continuo.v1.GetAnswerResponse> getGetAnswerMethod;

  @io.grpc.stub.annotations.RpcMethod(
      fullMethodName = SERVICE_NAME + '/' + "GetAnswer",
      requestType = dev.continuo.v1.GetAnswerRequest.class,
      responseType = dev.continuo.v1.GetAnswerResponse.class,
      methodType = io.grpc.MethodDescriptor.MethodType.UNARY)
  public static io.grpc.MethodDescriptor<dev.continuo.v1.GetAnswerRequest,
      dev.continuo.v1.GetAnswerResponse> getGetAnswerMethod() {
    io.grpc.MethodDescriptor<dev.continuo.v1.GetAnswerRequest, dev.continuo.v1.GetAnswerResponse> getGetAnswerMethod;
    if ((getGetAnswerMethod = RunServiceGrpc.getGetAnswerMethod) == null) {
      synchronized (RunServiceGrpc.class) {
        if ((getGetAnswerMethod = RunServiceGrpc.getGetAnswerMethod) == null) {
          RunServiceGrpc.getGetAnswerMethod = getGetAnswerMethod =
              io.grpc.MethodDescriptor.<dev.continuo.v1.GetAnswerRequest, dev.continuo.v1.GetAnswerResponse>newBuilder()
              .setType(io.grpc.MethodDescriptor.MethodType.UNARY)
              .setFullMethodName(generateFullMethodName(SERVICE_NAME, "GetAnswer"))
              .setSampledToLocalTracing(true)
              .setRequestMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  dev.continuo.v1.GetAnswerRequest.getDefaultInstance()))
              .setResponseMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  dev.continuo.v1.GetAnswerResponse.getDefaultInstance()))
              .setSchemaDescriptor(new RunServiceMethodDescriptorSupplier("GetAnswer"))
              .build();
        }
      }
    }
    return getGetAnswerMethod;
  }

  private static volatile io.grpc.MethodDescriptor<dev.continuo.v1.SaveAnswersRequest,
      dev.continuo.v1.SaveAnswersResponse> getSaveAnswersMethod;

  @io.grpc.stub.annotations.RpcMethod(
      fullMethodName = SERVICE_NAME + '/' + "SaveAnswers",
      requestType = dev.continuo.v1.SaveAnswersRequest.class,
      responseType = dev.continuo.v1.SaveAnswersResponse.class,
      methodType = io.grpc.MethodDescriptor.MethodType.UNARY)
  public static io.grpc.MethodDescriptor<dev.continuo.v1.SaveAnswersRequest,
      dev.continuo.v1.SaveAnswersResponse> getSaveAnswersMethod() {
    io.grpc.MethodDescriptor<dev.continuo.v1.SaveAnswersRequest, dev.continuo.v1.SaveAnswersResponse> getSaveAnswersMethod;
    if ((getSaveAnswersMethod = RunServiceGrpc.getSaveAnswersMethod) == null) {
      synchronized (RunServiceGrpc.class) {
        if ((getSaveAnswersMethod = RunServiceGrpc.getSaveAnswersMethod) == null) {
          RunServiceGrpc.getSaveAnswersMethod = getSaveAnswersMethod =
              io.grpc.MethodDescriptor.<dev.continuo.v1.SaveAnswersRequest, dev.continuo.v1.SaveAnswersResponse>newBuilder()
              .setType(io.grpc.MethodDescriptor.MethodType.UNARY)
              .setFullMethodName(generateFullMethodName(SERVICE_NAME, "SaveAnswers"))
              .setSampledToLocalTracing(true)
              .setRequestMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  dev.continuo.v1.SaveAnswersRequest.getDefaultInstance()))
              .setResponseMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  dev.continuo.v1.SaveAnswersResponse.getDefaultInstance()))
              .setSchemaDescriptor(new RunServiceMethodDescriptorSupplier("SaveAnswers"))
              .build();
        }
      }
    }
    return getSaveAnswersMethod;
  }

  private static volatile io.grpc.MethodDescriptor<dev.continuo.v1.DismissCallsRequest,
      dev.continuo.v1.DismissCallsResponse> getDismissCallsMethod;

  @io.grpc.stub.annotations.RpcMethod(
      fullMethodName = SERVICE_NAME + '/' + "DismissCalls",
      requestType = dev.continuo.v1.DismissCallsRequest.class,
      responseType = dev.continuo.v1.DismissCallsResponse.class,
      methodType = io.grpc.MethodDescriptor.MethodType.UNARY)
  public static io.grpc.MethodDescriptor<dev.continuo.v1.DismissCallsRequest,
      dev.continuo.v1.DismissCallsResponse> getDismissCallsMethod() {
    io.grpc.MethodDescriptor<dev.continuo.v1.DismissCallsRequest, dev.continuo.v1.DismissCallsResponse> getDismissCallsMethod;
    if ((getDismissCallsMethod = RunServiceGrpc.getDismissCallsMethod) == null) {
      synchronized (RunServiceGrpc.class) {
        if ((getDismissCallsMethod = RunServiceGrpc.getDismissCallsMethod) == null) {
          RunServiceGrpc.getDismissCallsMethod = getDismissCallsMethod =
              io.grpc.MethodDescriptor.<dev.continuo.v1.DismissCallsRequest, dev.continuo.v1.DismissCallsResponse>newBuilder()
              .setType(io.grpc.MethodDescriptor.MethodType.UNARY)
              .setFullMethodName(generateFullMethodName(SERVICE_NAME, "DismissCalls"))
              .setSampledToLocalTracing(true)
              .setRequestMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  dev.continuo.v1.DismissCallsRequest.getDefaultInstance()))
              .setResponseMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  dev.continuo.v1.DismissCallsResponse.getDefaultInstance()))
              .setSchemaDescriptor(new RunServiceMethodDescriptorSupplier("DismissCalls"))
              .build();
        }
      }
    }
    return getDismissCallsMethod;
  }

  private static volatile io.grpc.MethodDescriptor<dev.continuo.v1.CreateSessionRequest,
      dev.continuo.v1.CreateSessionResponse> getCreateSessionMethod;

  @io.grpc.stub.annotations.RpcMethod(
      fullMethodName = SERVICE_NAME + '/' + "CreateSession",
      requestType = dev.continuo.v1.CreateSessionRequest.class,
      responseType = dev.continuo.v1.CreateSessionResponse.class,
      methodType = io.grpc.MethodDescriptor.MethodType.UNARY)
  public static io.grpc.MethodDescriptor<dev.continuo.v1.CreateSessionRequest,
      dev.continuo.v1.CreateSessionResponse> getCreateSessionMethod() {
    io.grpc.MethodDescriptor<dev.continuo.v1.CreateSessionRequest, dev.continuo.v1.CreateSessionResponse> getCreateSessionMethod;
    if ((getCreateSessionMethod = RunServiceGrpc.getCreateSessionMethod) == null) {
      synchronized (RunServiceGrpc.class) {
        if ((getCreateSessionMethod = RunServiceGrpc.getCreateSessionMethod) == null) {
          RunServiceGrpc.getCreateSessionMethod = getCreateSessionMethod =
              io.grpc.MethodDescriptor.<dev.continuo.v1.CreateSessionRequest, dev.continuo.v1.CreateSessionResponse>newBuilder()
              .setType(io.grpc.MethodDescriptor.MethodType.UNARY)
              .setFullMethodName(generateFullMethodName(SERVICE_NAME, "CreateSession"))
              .setSampledToLocalTracing(true)
              .setRequestMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  dev.continuo.v1.CreateSessionRequest.getDefaultInstance()))
              .setResponseMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  dev.continuo.v1.CreateSessionResponse.getDefaultInstance()))
              .setSchemaDescriptor(new RunServiceMethodDescriptorSupplier("CreateSession"))
              .build();
        }
      }
    }
    return getCreateSessionMethod;
  }

  private static volatile io.grpc.MethodDescriptor<dev.continuo.v1.ListSessionsRequest,
      dev.continuo.v1.ListSessionsResponse> getListSessionsMethod;

  @io.grpc.stub.annotations.RpcMethod(
      fullMethodName = SERVICE_NAME + '/' + "ListSessions",
      requestType = dev.continuo.v1.ListSessionsRequest.class,
      responseType = dev.continuo.v1.ListSessionsResponse.class,
      methodType = io.grpc.MethodDescriptor.MethodType.UNARY)
  public static io.grpc.MethodDescriptor<dev.continuo.v1.ListSessionsRequest,
      dev.continuo.v1.ListSessionsResponse> getListSessionsMethod() {
    io.grpc.MethodDescriptor<dev.continuo.v1.ListSessionsRequest, dev.continuo.v1.ListSessionsResponse> getListSessionsMethod;
    if ((getListSessionsMethod = RunServiceGrpc.getListSessionsMethod) == null) {
      synchronized (RunServiceGrpc.class) {
        if ((getListSessionsMethod = RunServiceGrpc.getListSessionsMethod) == null) {
          RunServiceGrpc.getListSessionsMethod = getListSessionsMethod =
              io.grpc.MethodDescriptor.<dev.continuo.v1.ListSessionsRequest, dev.continuo.v1.ListSessionsResponse>newBuilder()
              .setType(io.grpc.MethodDescriptor.MethodType.UNARY)
              .setFullMethodName(generateFullMethodName(SERVICE_NAME, "ListSessions"))
              .setSampledToLocalTracing(true)
              .setRequestMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  dev.continuo.v1.ListSessionsRequest.getDefaultInstance()))
              .setResponseMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  dev.continuo.v1.ListSessionsResponse.getDefaultInstance()))
              .setSchemaDescriptor(new RunServiceMethodDescriptorSupplier("ListSessions"))
              .build();
        }
      }
    }
    return getListSessionsMethod;
  }

  private static volatile io.grpc.MethodDescriptor<dev.continuo.v1.GetSessionRequest,
      dev.continuo.v1.GetSessionResponse> getGetSessionMethod;

  @io.grpc.stub.annotations.RpcMethod(
      fullMethodName = SERVICE_NAME + '/' + "GetSession",
      requestType = dev.continuo.v1.GetSessionRequest.class,
      responseType = dev.continuo.v1.GetSessionResponse.class,
      methodType = io.grpc.MethodDescriptor.MethodType.UNARY)
  public static io.grpc.MethodDescriptor<dev.continuo.v1.GetSessionRequest,
      dev.continuo.v1.GetSessionResponse> getGetSessionMethod() {
    io.grpc.MethodDescriptor<dev.continuo.v1.GetSessionRequest, dev.continuo.v1.GetSessionResponse> getGetSessionMethod;
    if ((getGetSessionMethod = RunServiceGrpc.getGetSessionMethod) == null) {
      synchronized (RunServiceGrpc.class) {
        if ((getGetSessionMethod = RunServiceGrpc.getGetSessionMethod) == null) {
          RunServiceGrpc.getGetSessionMethod = getGetSessionMethod =
              io.grpc.MethodDescriptor.<dev.continuo.v1.GetSessionRequest, dev.continuo.v1.GetSessionResponse>newBuilder()
              .setType(io.grpc.MethodDescriptor.MethodType.UNARY)
              .setFullMethodName(generateFullMethodName(SERVICE_NAME, "GetSession"))
              .setSampledToLocalTracing(true)
              .setRequestMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  dev.continuo.v1.GetSessionRequest.getDefaultInstance()))
              .setResponseMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  dev.continuo.v1.GetSessionResponse.getDefaultInstance()))
              .setSchemaDescriptor(new RunServiceMethodDescriptorSupplier("GetSession"))
              .build();
        }
      }
    }
    return getGetSessionMethod;
  }

  private static volatile io.grpc.MethodDescriptor<dev.continuo.v1.DeleteSessionRequest,
      dev.continuo.v1.DeleteSessionResponse> getDeleteSessionMethod;

  @io.grpc.stub.annotations.RpcMethod(
      fullMethodName = SERVICE_NAME + '/' + "DeleteSession",
      requestType = dev.continuo.v1.DeleteSessionRequest.class,
      responseType = dev.continuo.v1.DeleteSessionResponse.class,
      methodType = io.grpc.MethodDescriptor.MethodType.UNARY)
  public static io.grpc.MethodDescriptor<dev.continuo.v1.DeleteSessionRequest,
      dev.continuo.v1.DeleteSessionResponse> getDeleteSessionMethod() {
    io.grpc.MethodDescriptor<dev.continuo.v1.DeleteSessionRequest, dev.continuo.v1.DeleteSessionResponse> getDeleteSessionMethod;
    if ((getDeleteSessionMethod = RunServiceGrpc.getDeleteSessionMethod) == null) {
      synchronized (RunServiceGrpc.class) {
        if ((getDeleteSessionMethod = RunServiceGrpc.getDeleteSessionMethod) == null) {
          RunServiceGrpc.getDeleteSessionMethod = getDeleteSessionMethod =
              io.grpc.MethodDescriptor.<dev.continuo.v1.DeleteSessionRequest, dev.continuo.v1.DeleteSessionResponse>newBuilder()
              .setType(io.grpc.MethodDescriptor.MethodType.UNARY)
              .setFullMethodName(generateFullMethodName(SERVICE_NAME, "DeleteSession"))
              .setSampledToLocalTracing(true)
              .setRequestMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  dev.continuo.v1.DeleteSessionRequest.getDefaultInstance()))
              .setResponseMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  dev.continuo.v1.DeleteSessionResponse.getDefaultInstance()))
              .setSchemaDescriptor(new RunServiceMethodDescriptorSupplier("DeleteSession"))
              .build();
        }
      }
    }
    return getDeleteSessionMethod;
  }

  /**
   * Creates a new async stub that supports all call types for the service
   */
  public static RunServiceStub newStub(io.grpc.Channel channel) {
    io.grpc.stub.AbstractStub.StubFactory<RunServiceStub> factory =
      new io.grpc.stub.AbstractStub.StubFactory<RunServiceStub>() {
        @java.lang.Override
        public RunServiceStub newStub(io.grpc.Channel channel, io.grpc.CallOptions callOptions) {
          return new RunServiceStub(channel, callOptions);
        }
      };
    return RunServiceStub.newStub(factory, channel);
  }

  /**
   * Creates a new blocking-style stub that supports all types of calls on the service
   */
  public static RunServiceBlockingV2Stub newBlockingV2Stub(
      io.grpc.Channel channel) {
    io.grpc.stub.AbstractStub.StubFactory<RunServiceBlockingV2Stub> factory =
      new io.grpc.stub.AbstractStub.StubFactory<RunServiceBlockingV2Stub>() {
        @java.lang.Override
        public RunServiceBlockingV2Stub newStub(io.grpc.Channel channel, io.grpc.CallOptions callOptions) {
          return new RunServiceBlockingV2Stub(channel, callOptions);
        }
      };
    return RunServiceBlockingV2Stub.newStub(factory, channel);
  }

  /**
   * Creates a new blocking-style stub that supports unary and streaming output calls on the service
   */
  public static RunServiceBlockingStub newBlockingStub(
      io.grpc.Channel channel) {
    io.grpc.stub.AbstractStub.StubFactory<RunServiceBlockingStub> factory =
      new io.grpc.stub.AbstractStub.StubFactory<RunServiceBlockingStub>() {
        @java.lang.Override
        public RunServiceBlockingStub newStub(io.grpc.Channel channel, io.grpc.CallOptions callOptions) {
          return new RunServiceBlockingStub(channel, callOptions);
        }
      };
    return RunServiceBlockingStub.newStub(factory, channel);
  }

  /**
   * Creates a new ListenableFuture-style stub that supports unary calls on the service
   */
  public static RunServiceFutureStub newFutureStub(
      io.grpc.Channel channel) {
    io.grpc.stub.AbstractStub.StubFactory<RunServiceFutureStub> factory =
      new io.grpc.stub.AbstractStub.StubFactory<RunServiceFutureStub>() {
        @java.lang.Override
        public RunServiceFutureStub newStub(io.grpc.Channel channel, io.grpc.CallOptions callOptions) {
          return new RunServiceFutureStub(channel, callOptions);
        }
      };
    return RunServiceFutureStub.newStub(factory, channel);
  }

  /**
   * <pre>
   * Runs model requests in the background. A run outlives the call that started it, the
   * connections that watch it and the process that drives it.
   * A resume token names a position in one run. It is opaque, safe to store, valid for both
   * PollRun and StreamRun, and grants no access. An empty token means that the run has settled:
   * read `Run.state` to learn how.
   * An operator's key reads and cancels the runs of every tenant, or of the one that the call's
   * `continuo-tenant` metadata names. It has to name one to read sessions.
   * </pre>
   */
  public interface AsyncService {

    /**
     * <pre>
     * Stores a run and starts it.
     * </pre>
     */
    default void startRun(dev.continuo.v1.StartRunRequest request,
        io.grpc.stub.StreamObserver<dev.continuo.v1.StartRunResponse> responseObserver) {
      io.grpc.stub.ServerCalls.asyncUnimplementedUnaryCall(getStartRunMethod(), responseObserver);
    }

    /**
     * <pre>
     * Returns the run as it stands. A failed run is an OK response with `Run.failure` set.
     * Output that cannot fit one message even with blobs is refused with OUT_OF_RANGE: stream it.
     * </pre>
     */
    default void pollRun(dev.continuo.v1.PollRunRequest request,
        io.grpc.stub.StreamObserver<dev.continuo.v1.PollRunResponse> responseObserver) {
      io.grpc.stub.ServerCalls.asyncUnimplementedUnaryCall(getPollRunMethod(), responseObserver);
    }

    /**
     * <pre>
     * Sends every update after the token, once and in order, and follows the run until it settles.
     * Dropping the call never affects the run.
     * </pre>
     */
    default void streamRun(dev.continuo.v1.StreamRunRequest request,
        io.grpc.stub.StreamObserver<dev.continuo.v1.StreamRunResponse> responseObserver) {
      io.grpc.stub.ServerCalls.asyncUnimplementedUnaryCall(getStreamRunMethod(), responseObserver);
    }

    /**
     * <pre>
     * Stops the run, here and upstream. A settled run is returned unchanged.
     * </pre>
     */
    default void cancelRun(dev.continuo.v1.CancelRunRequest request,
        io.grpc.stub.StreamObserver<dev.continuo.v1.CancelRunResponse> responseObserver) {
      io.grpc.stub.ServerCalls.asyncUnimplementedUnaryCall(getCancelRunMethod(), responseObserver);
    }

    /**
     * <pre>
     * Stops every run that has some labels and was stored before this call.
     * </pre>
     */
    default void cancelRuns(dev.continuo.v1.CancelRunsRequest request,
        io.grpc.stub.StreamObserver<dev.continuo.v1.CancelRunsResponse> responseObserver) {
      io.grpc.stub.ServerCalls.asyncUnimplementedUnaryCall(getCancelRunsMethod(), responseObserver);
    }

    /**
     * <pre>
     * Returns what a run was asked, and what has happened to it.
     * </pre>
     */
    default void describeRun(dev.continuo.v1.DescribeRunRequest request,
        io.grpc.stub.StreamObserver<dev.continuo.v1.DescribeRunResponse> responseObserver) {
      io.grpc.stub.ServerCalls.asyncUnimplementedUnaryCall(getDescribeRunMethod(), responseObserver);
    }

    /**
     * <pre>
     * Counts runs by their state, and adds up their tokens.
     * </pre>
     */
    default void getUsage(dev.continuo.v1.GetUsageRequest request,
        io.grpc.stub.StreamObserver<dev.continuo.v1.GetUsageResponse> responseObserver) {
      io.grpc.stub.ServerCalls.asyncUnimplementedUnaryCall(getGetUsageMethod(), responseObserver);
    }

    /**
     * <pre>
     * Reads a value that was too large to send inline.
     * </pre>
     */
    default void readBlob(dev.continuo.v1.ReadBlobRequest request,
        io.grpc.stub.StreamObserver<dev.continuo.v1.ReadBlobResponse> responseObserver) {
      io.grpc.stub.ServerCalls.asyncUnimplementedUnaryCall(getReadBlobMethod(), responseObserver);
    }

    /**
     * <pre>
     * Lists runs without their output, newest first.
     * </pre>
     */
    default void listRuns(dev.continuo.v1.ListRunsRequest request,
        io.grpc.stub.StreamObserver<dev.continuo.v1.ListRunsResponse> responseObserver) {
      io.grpc.stub.ServerCalls.asyncUnimplementedUnaryCall(getListRunsMethod(), responseObserver);
    }

    /**
     * <pre>
     * Removes a settled run, its blobs and the upstream's stored copy. Its session keeps its history.
     * </pre>
     */
    default void deleteRun(dev.continuo.v1.DeleteRunRequest request,
        io.grpc.stub.StreamObserver<dev.continuo.v1.DeleteRunResponse> responseObserver) {
      io.grpc.stub.ServerCalls.asyncUnimplementedUnaryCall(getDeleteRunMethod(), responseObserver);
    }

    /**
     * <pre>
     * Lists the agents that the caller may use.
     * </pre>
     */
    default void listAgents(dev.continuo.v1.ListAgentsRequest request,
        io.grpc.stub.StreamObserver<dev.continuo.v1.ListAgentsResponse> responseObserver) {
      io.grpc.stub.ServerCalls.asyncUnimplementedUnaryCall(getListAgentsMethod(), responseObserver);
    }

    /**
     * <pre>
     * Says whether an INPUT_REQUIRED run still waits, and which run has answered it.
     * </pre>
     */
    default void getAnswer(dev.continuo.v1.GetAnswerRequest request,
        io.grpc.stub.StreamObserver<dev.continuo.v1.GetAnswerResponse> responseObserver) {
      io.grpc.stub.ServerCalls.asyncUnimplementedUnaryCall(getGetAnswerMethod(), responseObserver);
    }

    /**
     * <pre>
     * Stores the answers to some of a waiting run's calls, and starts nothing. A call that has an
     * answer already keeps that one.
     * </pre>
     */
    default void saveAnswers(dev.continuo.v1.SaveAnswersRequest request,
        io.grpc.stub.StreamObserver<dev.continuo.v1.SaveAnswersResponse> responseObserver) {
      io.grpc.stub.ServerCalls.asyncUnimplementedUnaryCall(getSaveAnswersMethod(), responseObserver);
    }

    /**
     * <pre>
     * Closes a waiting run's calls as unanswered, and starts nothing. Any other run is left as it is.
     * </pre>
     */
    default void dismissCalls(dev.continuo.v1.DismissCallsRequest request,
        io.grpc.stub.StreamObserver<dev.continuo.v1.DismissCallsResponse> responseObserver) {
      io.grpc.stub.ServerCalls.asyncUnimplementedUnaryCall(getDismissCallsMethod(), responseObserver);
    }

    /**
     * <pre>
     * Stores a session with labels and a history, and starts nothing. ALREADY_EXISTS if another
     * request has taken its id.
     * </pre>
     */
    default void createSession(dev.continuo.v1.CreateSessionRequest request,
        io.grpc.stub.StreamObserver<dev.continuo.v1.CreateSessionResponse> responseObserver) {
      io.grpc.stub.ServerCalls.asyncUnimplementedUnaryCall(getCreateSessionMethod(), responseObserver);
    }

    /**
     * <pre>
     * Lists sessions without their history, most recently used first.
     * </pre>
     */
    default void listSessions(dev.continuo.v1.ListSessionsRequest request,
        io.grpc.stub.StreamObserver<dev.continuo.v1.ListSessionsResponse> responseObserver) {
      io.grpc.stub.ServerCalls.asyncUnimplementedUnaryCall(getListSessionsMethod(), responseObserver);
    }

    /**
     * <pre>
     * Returns a session and one page of its history, oldest first.
     * </pre>
     */
    default void getSession(dev.continuo.v1.GetSessionRequest request,
        io.grpc.stub.StreamObserver<dev.continuo.v1.GetSessionResponse> responseObserver) {
      io.grpc.stub.ServerCalls.asyncUnimplementedUnaryCall(getGetSessionMethod(), responseObserver);
    }

    /**
     * <pre>
     * Removes a session and its history, but not its runs. ABORTED while it has an unsettled run.
     * </pre>
     */
    default void deleteSession(dev.continuo.v1.DeleteSessionRequest request,
        io.grpc.stub.StreamObserver<dev.continuo.v1.DeleteSessionResponse> responseObserver) {
      io.grpc.stub.ServerCalls.asyncUnimplementedUnaryCall(getDeleteSessionMethod(), responseObserver);
    }
  }

  /**
   * Base class for the server implementation of the service RunService.
   * <pre>
   * Runs model requests in the background. A run outlives the call that started it, the
   * connections that watch it and the process that drives it.
   * A resume token names a position in one run. It is opaque, safe to store, valid for both
   * PollRun and StreamRun, and grants no access. An empty token means that the run has settled:
   * read `Run.state` to learn how.
   * An operator's key reads and cancels the runs of every tenant, or of the one that the call's
   * `continuo-tenant` metadata names. It has to name one to read sessions.
   * </pre>
   */
  public static abstract class RunServiceImplBase
      implements io.grpc.BindableService, AsyncService {

    @java.lang.Override public final io.grpc.ServerServiceDefinition bindService() {
      return RunServiceGrpc.bindService(this);
    }
  }

  /**
   * A stub to allow clients to do asynchronous rpc calls to service RunService.
   * <pre>
   * Runs model requests in the background. A run outlives the call that started it, the
   * connections that watch it and the process that drives it.
   * A resume token names a position in one run. It is opaque, safe to store, valid for both
   * PollRun and StreamRun, and grants no access. An empty token means that the run has settled:
   * read `Run.state` to learn how.
   * An operator's key reads and cancels the runs of every tenant, or of the one that the call's
   * `continuo-tenant` metadata names. It has to name one to read sessions.
   * </pre>
   */
  public static final class RunServiceStub
      extends io.grpc.stub.AbstractAsyncStub<RunServiceStub> {
    private RunServiceStub(
        io.grpc.Channel channel, io.grpc.CallOptions callOptions) {
      super(channel, callOptions);
    }

    @java.lang.Override
    protected RunServiceStub build(
        io.grpc.Channel channel, io.grpc.CallOptions callOptions) {
      return new RunServiceStub(channel, callOptions);
    }

    /**
     * <pre>
     * Stores a run and starts it.
     * </pre>
     */
    public void startRun(dev.continuo.v1.StartRunRequest request,
        io.grpc.stub.StreamObserver<dev.continuo.v1.StartRunResponse> responseObserver) {
      io.grpc.stub.ClientCalls.asyncUnaryCall(
          getChannel().newCall(getStartRunMethod(), getCallOptions()), request, responseObserver);
    }

    /**
     * <pre>
     * Returns the run as it stands. A failed run is an OK response with `Run.failure` set.
     * Output that cannot fit one message even with blobs is refused with OUT_OF_RANGE: stream it.
     * </pre>
     */
    public void pollRun(dev.continuo.v1.PollRunRequest request,
        io.grpc.stub.StreamObserver<dev.continuo.v1.PollRunResponse> responseObserver) {
      io.grpc.stub.ClientCalls.asyncUnaryCall(
          getChannel().newCall(getPollRunMethod(), getCallOptions()), request, responseObserver);
    }

    /**
     * <pre>
     * Sends every update after the token, once and in order, and follows the run until it settles.
     * Dropping the call never affects the run.
     * </pre>
     */
    public void streamRun(dev.continuo.v1.StreamRunRequest request,
        io.grpc.stub.StreamObserver<dev.continuo.v1.StreamRunResponse> responseObserver) {
      io.grpc.stub.ClientCalls.asyncServerStreamingCall(
          getChannel().newCall(getStreamRunMethod(), getCallOptions()), request, responseObserver);
    }

    /**
     * <pre>
     * Stops the run, here and upstream. A settled run is returned unchanged.
     * </pre>
     */
    public void cancelRun(dev.continuo.v1.CancelRunRequest request,
        io.grpc.stub.StreamObserver<dev.continuo.v1.CancelRunResponse> responseObserver) {
      io.grpc.stub.ClientCalls.asyncUnaryCall(
          getChannel().newCall(getCancelRunMethod(), getCallOptions()), request, responseObserver);
    }

    /**
     * <pre>
     * Stops every run that has some labels and was stored before this call.
     * </pre>
     */
    public void cancelRuns(dev.continuo.v1.CancelRunsRequest request,
        io.grpc.stub.StreamObserver<dev.continuo.v1.CancelRunsResponse> responseObserver) {
      io.grpc.stub.ClientCalls.asyncUnaryCall(
          getChannel().newCall(getCancelRunsMethod(), getCallOptions()), request, responseObserver);
    }

    /**
     * <pre>
     * Returns what a run was asked, and what has happened to it.
     * </pre>
     */
    public void describeRun(dev.continuo.v1.DescribeRunRequest request,
        io.grpc.stub.StreamObserver<dev.continuo.v1.DescribeRunResponse> responseObserver) {
      io.grpc.stub.ClientCalls.asyncUnaryCall(
          getChannel().newCall(getDescribeRunMethod(), getCallOptions()), request, responseObserver);
    }

    /**
     * <pre>
     * Counts runs by their state, and adds up their tokens.
     * </pre>
     */
    public void getUsage(dev.continuo.v1.GetUsageRequest request,
        io.grpc.stub.StreamObserver<dev.continuo.v1.GetUsageResponse> responseObserver) {
      io.grpc.stub.ClientCalls.asyncUnaryCall(
          getChannel().newCall(getGetUsageMethod(), getCallOptions()), request, responseObserver);
    }

    /**
     * <pre>
     * Reads a value that was too large to send inline.
     * </pre>
     */
    public void readBlob(dev.continuo.v1.ReadBlobRequest request,
        io.grpc.stub.StreamObserver<dev.continuo.v1.ReadBlobResponse> responseObserver) {
      io.grpc.stub.ClientCalls.asyncServerStreamingCall(
          getChannel().newCall(getReadBlobMethod(), getCallOptions()), request, responseObserver);
    }

    /**
     * <pre>
     * Lists runs without their output, newest first.
     * </pre>
     */
    public void listRuns(dev.continuo.v1.ListRunsRequest request,
        io.grpc.stub.StreamObserver<dev.continuo.v1.ListRunsResponse> responseObserver) {
      io.grpc.stub.ClientCalls.asyncUnaryCall(
          getChannel().newCall(getListRunsMethod(), getCallOptions()), request, responseObserver);
    }

    /**
     * <pre>
     * Removes a settled run, its blobs and the upstream's stored copy. Its session keeps its history.
     * </pre>
     */
    public void deleteRun(dev.continuo.v1.DeleteRunRequest request,
        io.grpc.stub.StreamObserver<dev.continuo.v1.DeleteRunResponse> responseObserver) {
      io.grpc.stub.ClientCalls.asyncUnaryCall(
          getChannel().newCall(getDeleteRunMethod(), getCallOptions()), request, responseObserver);
    }

    /**
     * <pre>
     * Lists the agents that the caller may use.
     * </pre>
     */
    public void listAgents(dev.continuo.v1.ListAgentsRequest request,
        io.grpc.stub.StreamObserver<dev.continuo.v1.ListAgentsResponse> responseObserver) {
      io.grpc.stub.ClientCalls.asyncUnaryCall(
          getChannel().newCall(getListAgentsMethod(), getCallOptions()), request, responseObserver);
    }

    /**
     * <pre>
     * Says whether an INPUT_REQUIRED run still waits, and which run has answered it.
     * </pre>
     */
    public void getAnswer(dev.continuo.v1.GetAnswerRequest request,
        io.grpc.stub.StreamObserver<dev.continuo.v1.GetAnswerResponse> responseObserver) {
      io.grpc.stub.ClientCalls.asyncUnaryCall(
          getChannel().newCall(getGetAnswerMethod(), getCallOptions()), request, responseObserver);
    }

    /**
     * <pre>
     * Stores the answers to some of a waiting run's calls, and starts nothing. A call that has an
     * answer already keeps that one.
     * </pre>
     */
    public void saveAnswers(dev.continuo.v1.SaveAnswersRequest request,
        io.grpc.stub.StreamObserver<dev.continuo.v1.SaveAnswersResponse> responseObserver) {
      io.grpc.stub.ClientCalls.asyncUnaryCall(
          getChannel().newCall(getSaveAnswersMethod(), getCallOptions()), request, responseObserver);
    }

    /**
     * <pre>
     * Closes a waiting run's calls as unanswered, and starts nothing. Any other run is left as it is.
     * </pre>
     */
    public void dismissCalls(dev.continuo.v1.DismissCallsRequest request,
        io.grpc.stub.StreamObserver<dev.continuo.v1.DismissCallsResponse> responseObserver) {
      io.grpc.stub.ClientCalls.asyncUnaryCall(
          getChannel().newCall(getDismissCallsMethod(), getCallOptions()), request, responseObserver);
    }

    /**
     * <pre>
     * Stores a session with labels and a history, and starts nothing. ALREADY_EXISTS if another
     * request has taken its id.
     * </pre>
     */
    public void createSession(dev.continuo.v1.CreateSessionRequest request,
        io.grpc.stub.StreamObserver<dev.continuo.v1.CreateSessionResponse> responseObserver) {
      io.grpc.stub.ClientCalls.asyncUnaryCall(
          getChannel().newCall(getCreateSessionMethod(), getCallOptions()), request, responseObserver);
    }

    /**
     * <pre>
     * Lists sessions without their history, most recently used first.
     * </pre>
     */
    public void listSessions(dev.continuo.v1.ListSessionsRequest request,
        io.grpc.stub.StreamObserver<dev.continuo.v1.ListSessionsResponse> responseObserver) {
      io.grpc.stub.ClientCalls.asyncUnaryCall(
          getChannel().newCall(getListSessionsMethod(), getCallOptions()), request, responseObserver);
    }

    /**
     * <pre>
     * Returns a session and one page of its history, oldest first.
     * </pre>
     */
    public void getSession(dev.continuo.v1.GetSessionRequest request,
        io.grpc.stub.StreamObserver<dev.continuo.v1.GetSessionResponse> responseObserver) {
      io.grpc.stub.ClientCalls.asyncUnaryCall(
          getChannel().newCall(getGetSessionMethod(), getCallOptions()), request, responseObserver);
    }

    /**
     * <pre>
     * Removes a session and its history, but not its runs. ABORTED while it has an unsettled run.
     * </pre>
     */
    public void deleteSession(dev.continuo.v1.DeleteSessionRequest request,
        io.grpc.stub.StreamObserver<dev.continuo.v1.DeleteSessionResponse> responseObserver) {
      io.grpc.stub.ClientCalls.asyncUnaryCall(
          getChannel().newCall(getDeleteSessionMethod(), getCallOptions()), request, responseObserver);
    }
  }

  /**
   * A stub to allow clients to do synchronous rpc calls to service RunService.
   * <pre>
   * Runs model requests in the background. A run outlives the call that started it, the
   * connections that watch it and the process that drives it.
   * A resume token names a position in one run. It is opaque, safe to store, valid for both
   * PollRun and StreamRun, and grants no access. An empty token means that the run has settled:
   * read `Run.state` to learn how.
   * An operator's key reads and cancels the runs of every tenant, or of the one that the call's
   * `continuo-tenant` metadata names. It has to name one to read sessions.
   * </pre>
   */
  public static final class RunServiceBlockingV2Stub
      extends io.grpc.stub.AbstractBlockingStub<RunServiceBlockingV2Stub> {
    private RunServiceBlockingV2Stub(
        io.grpc.Channel channel, io.grpc.CallOptions callOptions) {
      super(channel, callOptions);
    }

    @java.lang.Override
    protected RunServiceBlockingV2Stub build(
        io.grpc.Channel channel, io.grpc.CallOptions callOptions) {
      return new RunServiceBlockingV2Stub(channel, callOptions);
    }

    /**
     * <pre>
     * Stores a run and starts it.
     * </pre>
     */
    public dev.continuo.v1.StartRunResponse startRun(dev.continuo.v1.StartRunRequest request) throws io.grpc.StatusException {
      return io.grpc.stub.ClientCalls.blockingV2UnaryCall(
          getChannel(), getStartRunMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Returns the run as it stands. A failed run is an OK response with `Run.failure` set.
     * Output that cannot fit one message even with blobs is refused with OUT_OF_RANGE: stream it.
     * </pre>
     */
    public dev.continuo.v1.PollRunResponse pollRun(dev.continuo.v1.PollRunRequest request) throws io.grpc.StatusException {
      return io.grpc.stub.ClientCalls.blockingV2UnaryCall(
          getChannel(), getPollRunMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Sends every update after the token, once and in order, and follows the run until it settles.
     * Dropping the call never affects the run.
     * </pre>
     */
    @io.grpc.ExperimentalApi("https://github.com/grpc/grpc-java/issues/10918")
    public io.grpc.stub.BlockingClientCall<?, dev.continuo.v1.StreamRunResponse>
        streamRun(dev.continuo.v1.StreamRunRequest request) {
      return io.grpc.stub.ClientCalls.blockingV2ServerStreamingCall(
          getChannel(), getStreamRunMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Stops the run, here and upstream. A settled run is returned unchanged.
     * </pre>
     */
    public dev.continuo.v1.CancelRunResponse cancelRun(dev.continuo.v1.CancelRunRequest request) throws io.grpc.StatusException {
      return io.grpc.stub.ClientCalls.blockingV2UnaryCall(
          getChannel(), getCancelRunMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Stops every run that has some labels and was stored before this call.
     * </pre>
     */
    public dev.continuo.v1.CancelRunsResponse cancelRuns(dev.continuo.v1.CancelRunsRequest request) throws io.grpc.StatusException {
      return io.grpc.stub.ClientCalls.blockingV2UnaryCall(
          getChannel(), getCancelRunsMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Returns what a run was asked, and what has happened to it.
     * </pre>
     */
    public dev.continuo.v1.DescribeRunResponse describeRun(dev.continuo.v1.DescribeRunRequest request) throws io.grpc.StatusException {
      return io.grpc.stub.ClientCalls.blockingV2UnaryCall(
          getChannel(), getDescribeRunMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Counts runs by their state, and adds up their tokens.
     * </pre>
     */
    public dev.continuo.v1.GetUsageResponse getUsage(dev.continuo.v1.GetUsageRequest request) throws io.grpc.StatusException {
      return io.grpc.stub.ClientCalls.blockingV2UnaryCall(
          getChannel(), getGetUsageMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Reads a value that was too large to send inline.
     * </pre>
     */
    @io.grpc.ExperimentalApi("https://github.com/grpc/grpc-java/issues/10918")
    public io.grpc.stub.BlockingClientCall<?, dev.continuo.v1.ReadBlobResponse>
        readBlob(dev.continuo.v1.ReadBlobRequest request) {
      return io.grpc.stub.ClientCalls.blockingV2ServerStreamingCall(
          getChannel(), getReadBlobMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Lists runs without their output, newest first.
     * </pre>
     */
    public dev.continuo.v1.ListRunsResponse listRuns(dev.continuo.v1.ListRunsRequest request) throws io.grpc.StatusException {
      return io.grpc.stub.ClientCalls.blockingV2UnaryCall(
          getChannel(), getListRunsMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Removes a settled run, its blobs and the upstream's stored copy. Its session keeps its history.
     * </pre>
     */
    public dev.continuo.v1.DeleteRunResponse deleteRun(dev.continuo.v1.DeleteRunRequest request) throws io.grpc.StatusException {
      return io.grpc.stub.ClientCalls.blockingV2UnaryCall(
          getChannel(), getDeleteRunMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Lists the agents that the caller may use.
     * </pre>
     */
    public dev.continuo.v1.ListAgentsResponse listAgents(dev.continuo.v1.ListAgentsRequest request) throws io.grpc.StatusException {
      return io.grpc.stub.ClientCalls.blockingV2UnaryCall(
          getChannel(), getListAgentsMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Says whether an INPUT_REQUIRED run still waits, and which run has answered it.
     * </pre>
     */
    public dev.continuo.v1.GetAnswerResponse getAnswer(dev.continuo.v1.GetAnswerRequest request) throws io.grpc.StatusException {
      return io.grpc.stub.ClientCalls.blockingV2UnaryCall(
          getChannel(), getGetAnswerMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Stores the answers to some of a waiting run's calls, and starts nothing. A call that has an
     * answer already keeps that one.
     * </pre>
     */
    public dev.continuo.v1.SaveAnswersResponse saveAnswers(dev.continuo.v1.SaveAnswersRequest request) throws io.grpc.StatusException {
      return io.grpc.stub.ClientCalls.blockingV2UnaryCall(
          getChannel(), getSaveAnswersMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Closes a waiting run's calls as unanswered, and starts nothing. Any other run is left as it is.
     * </pre>
     */
    public dev.continuo.v1.DismissCallsResponse dismissCalls(dev.continuo.v1.DismissCallsRequest request) throws io.grpc.StatusException {
      return io.grpc.stub.ClientCalls.blockingV2UnaryCall(
          getChannel(), getDismissCallsMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Stores a session with labels and a history, and starts nothing. ALREADY_EXISTS if another
     * request has taken its id.
     * </pre>
     */
    public dev.continuo.v1.CreateSessionResponse createSession(dev.continuo.v1.CreateSessionRequest request) throws io.grpc.StatusException {
      return io.grpc.stub.ClientCalls.blockingV2UnaryCall(
          getChannel(), getCreateSessionMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Lists sessions without their history, most recently used first.
     * </pre>
     */
    public dev.continuo.v1.ListSessionsResponse listSessions(dev.continuo.v1.ListSessionsRequest request) throws io.grpc.StatusException {
      return io.grpc.stub.ClientCalls.blockingV2UnaryCall(
          getChannel(), getListSessionsMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Returns a session and one page of its history, oldest first.
     * </pre>
     */
    public dev.continuo.v1.GetSessionResponse getSession(dev.continuo.v1.GetSessionRequest request) throws io.grpc.StatusException {
      return io.grpc.stub.ClientCalls.blockingV2UnaryCall(
          getChannel(), getGetSessionMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Removes a session and its history, but not its runs. ABORTED while it has an unsettled run.
     * </pre>
     */
    public dev.continuo.v1.DeleteSessionResponse deleteSession(dev.continuo.v1.DeleteSessionRequest request) throws io.grpc.StatusException {
      return io.grpc.stub.ClientCalls.blockingV2UnaryCall(
          getChannel(), getDeleteSessionMethod(), getCallOptions(), request);
    }
  }

  /**
   * A stub to allow clients to do limited synchronous rpc calls to service RunService.
   * <pre>
   * Runs model requests in the background. A run outlives the call that started it, the
   * connections that watch it and the process that drives it.
   * A resume token names a position in one run. It is opaque, safe to store, valid for both
   * PollRun and StreamRun, and grants no access. An empty token means that the run has settled:
   * read `Run.state` to learn how.
   * An operator's key reads and cancels the runs of every tenant, or of the one that the call's
   * `continuo-tenant` metadata names. It has to name one to read sessions.
   * </pre>
   */
  public static final class RunServiceBlockingStub
      extends io.grpc.stub.AbstractBlockingStub<RunServiceBlockingStub> {
    private RunServiceBlockingStub(
        io.grpc.Channel channel, io.grpc.CallOptions callOptions) {
      super(channel, callOptions);
    }

    @java.lang.Override
    protected RunServiceBlockingStub build(
        io.grpc.Channel channel, io.grpc.CallOptions callOptions) {
      return new RunServiceBlockingStub(channel, callOptions);
    }

    /**
     * <pre>
     * Stores a run and starts it.
     * </pre>
     */
    public dev.continuo.v1.StartRunResponse startRun(dev.continuo.v1.StartRunRequest request) {
      return io.grpc.stub.ClientCalls.blockingUnaryCall(
          getChannel(), getStartRunMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Returns the run as it stands. A failed run is an OK response with `Run.failure` set.
     * Output that cannot fit one message even with blobs is refused with OUT_OF_RANGE: stream it.
     * </pre>
     */
    public dev.continuo.v1.PollRunResponse pollRun(dev.continuo.v1.PollRunRequest request) {
      return io.grpc.stub.ClientCalls.blockingUnaryCall(
          getChannel(), getPollRunMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Sends every update after the token, once and in order, and follows the run until it settles.
     * Dropping the call never affects the run.
     * </pre>
     */
    public java.util.Iterator<dev.continuo.v1.StreamRunResponse> streamRun(
        dev.continuo.v1.StreamRunRequest request) {
      return io.grpc.stub.ClientCalls.blockingServerStreamingCall(
          getChannel(), getStreamRunMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Stops the run, here and upstream. A settled run is returned unchanged.
     * </pre>
     */
    public dev.continuo.v1.CancelRunResponse cancelRun(dev.continuo.v1.CancelRunRequest request) {
      return io.grpc.stub.ClientCalls.blockingUnaryCall(
          getChannel(), getCancelRunMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Stops every run that has some labels and was stored before this call.
     * </pre>
     */
    public dev.continuo.v1.CancelRunsResponse cancelRuns(dev.continuo.v1.CancelRunsRequest request) {
      return io.grpc.stub.ClientCalls.blockingUnaryCall(
          getChannel(), getCancelRunsMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Returns what a run was asked, and what has happened to it.
     * </pre>
     */
    public dev.continuo.v1.DescribeRunResponse describeRun(dev.continuo.v1.DescribeRunRequest request) {
      return io.grpc.stub.ClientCalls.blockingUnaryCall(
          getChannel(), getDescribeRunMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Counts runs by their state, and adds up their tokens.
     * </pre>
     */
    public dev.continuo.v1.GetUsageResponse getUsage(dev.continuo.v1.GetUsageRequest request) {
      return io.grpc.stub.ClientCalls.blockingUnaryCall(
          getChannel(), getGetUsageMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Reads a value that was too large to send inline.
     * </pre>
     */
    public java.util.Iterator<dev.continuo.v1.ReadBlobResponse> readBlob(
        dev.continuo.v1.ReadBlobRequest request) {
      return io.grpc.stub.ClientCalls.blockingServerStreamingCall(
          getChannel(), getReadBlobMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Lists runs without their output, newest first.
     * </pre>
     */
    public dev.continuo.v1.ListRunsResponse listRuns(dev.continuo.v1.ListRunsRequest request) {
      return io.grpc.stub.ClientCalls.blockingUnaryCall(
          getChannel(), getListRunsMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Removes a settled run, its blobs and the upstream's stored copy. Its session keeps its history.
     * </pre>
     */
    public dev.continuo.v1.DeleteRunResponse deleteRun(dev.continuo.v1.DeleteRunRequest request) {
      return io.grpc.stub.ClientCalls.blockingUnaryCall(
          getChannel(), getDeleteRunMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Lists the agents that the caller may use.
     * </pre>
     */
    public dev.continuo.v1.ListAgentsResponse listAgents(dev.continuo.v1.ListAgentsRequest request) {
      return io.grpc.stub.ClientCalls.blockingUnaryCall(
          getChannel(), getListAgentsMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Says whether an INPUT_REQUIRED run still waits, and which run has answered it.
     * </pre>
     */
    public dev.continuo.v1.GetAnswerResponse getAnswer(dev.continuo.v1.GetAnswerRequest request) {
      return io.grpc.stub.ClientCalls.blockingUnaryCall(
          getChannel(), getGetAnswerMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Stores the answers to some of a waiting run's calls, and starts nothing. A call that has an
     * answer already keeps that one.
     * </pre>
     */
    public dev.continuo.v1.SaveAnswersResponse saveAnswers(dev.continuo.v1.SaveAnswersRequest request) {
      return io.grpc.stub.ClientCalls.blockingUnaryCall(
          getChannel(), getSaveAnswersMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Closes a waiting run's calls as unanswered, and starts nothing. Any other run is left as it is.
     * </pre>
     */
    public dev.continuo.v1.DismissCallsResponse dismissCalls(dev.continuo.v1.DismissCallsRequest request) {
      return io.grpc.stub.ClientCalls.blockingUnaryCall(
          getChannel(), getDismissCallsMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Stores a session with labels and a history, and starts nothing. ALREADY_EXISTS if another
     * request has taken its id.
     * </pre>
     */
    public dev.continuo.v1.CreateSessionResponse createSession(dev.continuo.v1.CreateSessionRequest request) {
      return io.grpc.stub.ClientCalls.blockingUnaryCall(
          getChannel(), getCreateSessionMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Lists sessions without their history, most recently used first.
     * </pre>
     */
    public dev.continuo.v1.ListSessionsResponse listSessions(dev.continuo.v1.ListSessionsRequest request) {
      return io.grpc.stub.ClientCalls.blockingUnaryCall(
          getChannel(), getListSessionsMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Returns a session and one page of its history, oldest first.
     * </pre>
     */
    public dev.continuo.v1.GetSessionResponse getSession(dev.continuo.v1.GetSessionRequest request) {
      return io.grpc.stub.ClientCalls.blockingUnaryCall(
          getChannel(), getGetSessionMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Removes a session and its history, but not its runs. ABORTED while it has an unsettled run.
     * </pre>
     */
    public dev.continuo.v1.DeleteSessionResponse deleteSession(dev.continuo.v1.DeleteSessionRequest request) {
      return io.grpc.stub.ClientCalls.blockingUnaryCall(
          getChannel(), getDeleteSessionMethod(), getCallOptions(), request);
    }
  }

  /**
   * A stub to allow clients to do ListenableFuture-style rpc calls to service RunService.
   * <pre>
   * Runs model requests in the background. A run outlives the call that started it, the
   * connections that watch it and the process that drives it.
   * A resume token names a position in one run. It is opaque, safe to store, valid for both
   * PollRun and StreamRun, and grants no access. An empty token means that the run has settled:
   * read `Run.state` to learn how.
   * An operator's key reads and cancels the runs of every tenant, or of the one that the call's
   * `continuo-tenant` metadata names. It has to name one to read sessions.
   * </pre>
   */
  public static final class RunServiceFutureStub
      extends io.grpc.stub.AbstractFutureStub<RunServiceFutureStub> {
    private RunServiceFutureStub(
        io.grpc.Channel channel, io.grpc.CallOptions callOptions) {
      super(channel, callOptions);
    }

    @java.lang.Override
    protected RunServiceFutureStub build(
        io.grpc.Channel channel, io.grpc.CallOptions callOptions) {
      return new RunServiceFutureStub(channel, callOptions);
    }

    /**
     * <pre>
     * Stores a run and starts it.
     * </pre>
     */
    public com.google.common.util.concurrent.ListenableFuture<dev.continuo.v1.StartRunResponse> startRun(
        dev.continuo.v1.StartRunRequest request) {
      return io.grpc.stub.ClientCalls.futureUnaryCall(
          getChannel().newCall(getStartRunMethod(), getCallOptions()), request);
    }

    /**
     * <pre>
     * Returns the run as it stands. A failed run is an OK response with `Run.failure` set.
     * Output that cannot fit one message even with blobs is refused with OUT_OF_RANGE: stream it.
     * </pre>
     */
    public com.google.common.util.concurrent.ListenableFuture<dev.continuo.v1.PollRunResponse> pollRun(
        dev.continuo.v1.PollRunRequest request) {
      return io.grpc.stub.ClientCalls.futureUnaryCall(
          getChannel().newCall(getPollRunMethod(), getCallOptions()), request);
    }

    /**
     * <pre>
     * Stops the run, here and upstream. A settled run is returned unchanged.
     * </pre>
     */
    public com.google.common.util.concurrent.ListenableFuture<dev.continuo.v1.CancelRunResponse> cancelRun(
        dev.continuo.v1.CancelRunRequest request) {
      return io.grpc.stub.ClientCalls.futureUnaryCall(
          getChannel().newCall(getCancelRunMethod(), getCallOptions()), request);
    }

    /**
     * <pre>
     * Stops every run that has some labels and was stored before this call.
     * </pre>
     */
    public com.google.common.util.concurrent.ListenableFuture<dev.continuo.v1.CancelRunsResponse> cancelRuns(
        dev.continuo.v1.CancelRunsRequest request) {
      return io.grpc.stub.ClientCalls.futureUnaryCall(
          getChannel().newCall(getCancelRunsMethod(), getCallOptions()), request);
    }

    /**
     * <pre>
     * Returns what a run was asked, and what has happened to it.
     * </pre>
     */
    public com.google.common.util.concurrent.ListenableFuture<dev.continuo.v1.DescribeRunResponse> describeRun(
        dev.continuo.v1.DescribeRunRequest request) {
      return io.grpc.stub.ClientCalls.futureUnaryCall(
          getChannel().newCall(getDescribeRunMethod(), getCallOptions()), request);
    }

    /**
     * <pre>
     * Counts runs by their state, and adds up their tokens.
     * </pre>
     */
    public com.google.common.util.concurrent.ListenableFuture<dev.continuo.v1.GetUsageResponse> getUsage(
        dev.continuo.v1.GetUsageRequest request) {
      return io.grpc.stub.ClientCalls.futureUnaryCall(
          getChannel().newCall(getGetUsageMethod(), getCallOptions()), request);
    }

    /**
     * <pre>
     * Lists runs without their output, newest first.
     * </pre>
     */
    public com.google.common.util.concurrent.ListenableFuture<dev.continuo.v1.ListRunsResponse> listRuns(
        dev.continuo.v1.ListRunsRequest request) {
      return io.grpc.stub.ClientCalls.futureUnaryCall(
          getChannel().newCall(getListRunsMethod(), getCallOptions()), request);
    }

    /**
     * <pre>
     * Removes a settled run, its blobs and the upstream's stored copy. Its session keeps its history.
     * </pre>
     */
    public com.google.common.util.concurrent.ListenableFuture<dev.continuo.v1.DeleteRunResponse> deleteRun(
        dev.continuo.v1.DeleteRunRequest request) {
      return io.grpc.stub.ClientCalls.futureUnaryCall(
          getChannel().newCall(getDeleteRunMethod(), getCallOptions()), request);
    }

    /**
     * <pre>
     * Lists the agents that the caller may use.
     * </pre>
     */
    public com.google.common.util.concurrent.ListenableFuture<dev.continuo.v1.ListAgentsResponse> listAgents(
        dev.continuo.v1.ListAgentsRequest request) {
      return io.grpc.stub.ClientCalls.futureUnaryCall(
          getChannel().newCall(getListAgentsMethod(), getCallOptions()), request);
    }

    /**
     * <pre>
     * Says whether an INPUT_REQUIRED run still waits, and which run has answered it.
     * </pre>
     */
    public com.google.common.util.concurrent.ListenableFuture<dev.continuo.v1.GetAnswerResponse> getAnswer(
        dev.continuo.v1.GetAnswerRequest request) {
      return io.grpc.stub.ClientCalls.futureUnaryCall(
          getChannel().newCall(getGetAnswerMethod(), getCallOptions()), request);
    }

    /**
     * <pre>
     * Stores the answers to some of a waiting run's calls, and starts nothing. A call that has an
     * answer already keeps that one.
     * </pre>
     */
    public com.google.common.util.concurrent.ListenableFuture<dev.continuo.v1.SaveAnswersResponse> saveAnswers(
        dev.continuo.v1.SaveAnswersRequest request) {
      return io.grpc.stub.ClientCalls.futureUnaryCall(
          getChannel().newCall(getSaveAnswersMethod(), getCallOptions()), request);
    }

    /**
     * <pre>
     * Closes a waiting run's calls as unanswered, and starts nothing. Any other run is left as it is.
     * </pre>
     */
    public com.google.common.util.concurrent.ListenableFuture<dev.continuo.v1.DismissCallsResponse> dismissCalls(
        dev.continuo.v1.DismissCallsRequest request) {
      return io.grpc.stub.ClientCalls.futureUnaryCall(
          getChannel().newCall(getDismissCallsMethod(), getCallOptions()), request);
    }

    /**
     * <pre>
     * Stores a session with labels and a history, and starts nothing. ALREADY_EXISTS if another
     * request has taken its id.
     * </pre>
     */
    public com.google.common.util.concurrent.ListenableFuture<dev.continuo.v1.CreateSessionResponse> createSession(
        dev.continuo.v1.CreateSessionRequest request) {
      return io.grpc.stub.ClientCalls.futureUnaryCall(
          getChannel().newCall(getCreateSessionMethod(), getCallOptions()), request);
    }

    /**
     * <pre>
     * Lists sessions without their history, most recently used first.
     * </pre>
     */
    public com.google.common.util.concurrent.ListenableFuture<dev.continuo.v1.ListSessionsResponse> listSessions(
        dev.continuo.v1.ListSessionsRequest request) {
      return io.grpc.stub.ClientCalls.futureUnaryCall(
          getChannel().newCall(getListSessionsMethod(), getCallOptions()), request);
    }

    /**
     * <pre>
     * Returns a session and one page of its history, oldest first.
     * </pre>
     */
    public com.google.common.util.concurrent.ListenableFuture<dev.continuo.v1.GetSessionResponse> getSession(
        dev.continuo.v1.GetSessionRequest request) {
      return io.grpc.stub.ClientCalls.futureUnaryCall(
          getChannel().newCall(getGetSessionMethod(), getCallOptions()), request);
    }

    /**
     * <pre>
     * Removes a session and its history, but not its runs. ABORTED while it has an unsettled run.
     * </pre>
     */
    public com.google.common.util.concurrent.ListenableFuture<dev.continuo.v1.DeleteSessionResponse> deleteSession(
        dev.continuo.v1.DeleteSessionRequest request) {
      return io.grpc.stub.ClientCalls.futureUnaryCall(
          getChannel().newCall(getDeleteSessionMethod(), getCallOptions()), request);
    }
  }

  private static final int METHODID_START_RUN = 0;
  private static final int METHODID_POLL_RUN = 1;
  private static final int METHODID_STREAM_RUN = 2;
  private static final int METHODID_CANCEL_RUN = 3;
  private static final int METHODID_CANCEL_RUNS = 4;
  private static final int METHODID_DESCRIBE_RUN = 5;
  private static final int METHODID_GET_USAGE = 6;
  private static final int METHODID_READ_BLOB = 7;
  private static final int METHODID_LIST_RUNS = 8;
  private static final int METHODID_DELETE_RUN = 9;
  private static final int METHODID_LIST_AGENTS = 10;
  private static final int METHODID_GET_ANSWER = 11;
  private static final int METHODID_SAVE_ANSWERS = 12;
  private static final int METHODID_DISMISS_CALLS = 13;
  private static final int METHODID_CREATE_SESSION = 14;
  private static final int METHODID_LIST_SESSIONS = 15;
  private static final int METHODID_GET_SESSION = 16;
  private static final int METHODID_DELETE_SESSION = 17;

  private static final class MethodHandlers<Req, Resp> implements
      io.grpc.stub.ServerCalls.UnaryMethod<Req, Resp>,
      io.grpc.stub.ServerCalls.ServerStreamingMethod<Req, Resp>,
      io.grpc.stub.ServerCalls.ClientStreamingMethod<Req, Resp>,
      io.grpc.stub.ServerCalls.BidiStreamingMethod<Req, Resp> {
    private final AsyncService serviceImpl;
    private final int methodId;

    MethodHandlers(AsyncService serviceImpl, int methodId) {
      this.serviceImpl = serviceImpl;
      this.methodId = methodId;
    }

    @java.lang.Override
    @java.lang.SuppressWarnings("unchecked")
    public void invoke(Req request, io.grpc.stub.StreamObserver<Resp> responseObserver) {
      switch (methodId) {
        case METHODID_START_RUN:
          serviceImpl.startRun((dev.continuo.v1.StartRunRequest) request,
              (io.grpc.stub.StreamObserver<dev.continuo.v1.StartRunResponse>) responseObserver);
          break;
        case METHODID_POLL_RUN:
          serviceImpl.pollRun((dev.continuo.v1.PollRunRequest) request,
              (io.grpc.stub.StreamObserver<dev.continuo.v1.PollRunResponse>) responseObserver);
          break;
        case METHODID_STREAM_RUN:
          serviceImpl.streamRun((dev.continuo.v1.StreamRunRequest) request,
              (io.grpc.stub.StreamObserver<dev.continuo.v1.StreamRunResponse>) responseObserver);
          break;
        case METHODID_CANCEL_RUN:
          serviceImpl.cancelRun((dev.continuo.v1.CancelRunRequest) request,
              (io.grpc.stub.StreamObserver<dev.continuo.v1.CancelRunResponse>) responseObserver);
          break;
        case METHODID_CANCEL_RUNS:
          serviceImpl.cancelRuns((dev.continuo.v1.CancelRunsRequest) request,
              (io.grpc.stub.StreamObserver<dev.continuo.v1.CancelRunsResponse>) responseObserver);
          break;
        case METHODID_DESCRIBE_RUN:
          serviceImpl.describeRun((dev.continuo.v1.DescribeRunRequest) request,
              (io.grpc.stub.StreamObserver<dev.continuo.v1.DescribeRunResponse>) responseObserver);
          break;
        case METHODID_GET_USAGE:
          serviceImpl.getUsage((dev.continuo.v1.GetUsageRequest) request,
              (io.grpc.stub.StreamObserver<dev.continuo.v1.GetUsageResponse>) responseObserver);
          break;
        case METHODID_READ_BLOB:
          serviceImpl.readBlob((dev.continuo.v1.ReadBlobRequest) request,
              (io.grpc.stub.StreamObserver<dev.continuo.v1.ReadBlobResponse>) responseObserver);
          break;
        case METHODID_LIST_RUNS:
          serviceImpl.listRuns((dev.continuo.v1.ListRunsRequest) request,
              (io.grpc.stub.StreamObserver<dev.continuo.v1.ListRunsResponse>) responseObserver);
          break;
        case METHODID_DELETE_RUN:
          serviceImpl.deleteRun((dev.continuo.v1.DeleteRunRequest) request,
              (io.grpc.stub.StreamObserver<dev.continuo.v1.DeleteRunResponse>) responseObserver);
          break;
        case METHODID_LIST_AGENTS:
          serviceImpl.listAgents((dev.continuo.v1.ListAgentsRequest) request,
              (io.grpc.stub.StreamObserver<dev.continuo.v1.ListAgentsResponse>) responseObserver);
          break;
        case METHODID_GET_ANSWER:
          serviceImpl.getAnswer((dev.continuo.v1.GetAnswerRequest) request,
              (io.grpc.stub.StreamObserver<dev.continuo.v1.GetAnswerResponse>) responseObserver);
          break;
        case METHODID_SAVE_ANSWERS:
          serviceImpl.saveAnswers((dev.continuo.v1.SaveAnswersRequest) request,
              (io.grpc.stub.StreamObserver<dev.continuo.v1.SaveAnswersResponse>) responseObserver);
          break;
        case METHODID_DISMISS_CALLS:
          serviceImpl.dismissCalls((dev.continuo.v1.DismissCallsRequest) request,
              (io.grpc.stub.StreamObserver<dev.continuo.v1.DismissCallsResponse>) responseObserver);
          break;
        case METHODID_CREATE_SESSION:
          serviceImpl.createSession((dev.continuo.v1.CreateSessionRequest) request,
              (io.grpc.stub.StreamObserver<dev.continuo.v1.CreateSessionResponse>) responseObserver);
          break;
        case METHODID_LIST_SESSIONS:
          serviceImpl.listSessions((dev.continuo.v1.ListSessionsRequest) request,
              (io.grpc.stub.StreamObserver<dev.continuo.v1.ListSessionsResponse>) responseObserver);
          break;
        case METHODID_GET_SESSION:
          serviceImpl.getSession((dev.continuo.v1.GetSessionRequest) request,
              (io.grpc.stub.StreamObserver<dev.continuo.v1.GetSessionResponse>) responseObserver);
          break;
        case METHODID_DELETE_SESSION:
          serviceImpl.deleteSession((dev.continuo.v1.DeleteSessionRequest) request,
              (io.grpc.stub.StreamObserver<dev.continuo.v1.DeleteSessionResponse>) responseObserver);
          break;
        default:
          throw new AssertionError();
      }
    }

    @java.lang.Override
    @java.lang.SuppressWarnings("unchecked")
    public io.grpc.stub.StreamObserver<Req> invoke(
        io.grpc.stub.StreamObserver<Resp> responseObserver) {
      switch (methodId) {
        default:
          throw new AssertionError();
      }
    }
  }

  public static final io.grpc.ServerServiceDefinition bindService(AsyncService service) {
    return io.grpc.ServerServiceDefinition.builder(getServiceDescriptor())
        .addMethod(
          getStartRunMethod(),
          io.grpc.stub.ServerCalls.asyncUnaryCall(
            new MethodHandlers<
              dev.continuo.v1.StartRunRequest,
              dev.continuo.v1.StartRunResponse>(
                service, METHODID_START_RUN)))
        .addMethod(
          getPollRunMethod(),
          io.grpc.stub.ServerCalls.asyncUnaryCall(
            new MethodHandlers<
              dev.continuo.v1.PollRunRequest,
              dev.continuo.v1.PollRunResponse>(
                service, METHODID_POLL_RUN)))
        .addMethod(
          getStreamRunMethod(),
          io.grpc.stub.ServerCalls.asyncServerStreamingCall(
            new MethodHandlers<
              dev.continuo.v1.StreamRunRequest,
              dev.continuo.v1.StreamRunResponse>(
                service, METHODID_STREAM_RUN)))
        .addMethod(
          getCancelRunMethod(),
          io.grpc.stub.ServerCalls.asyncUnaryCall(
            new MethodHandlers<
              dev.continuo.v1.CancelRunRequest,
              dev.continuo.v1.CancelRunResponse>(
                service, METHODID_CANCEL_RUN)))
        .addMethod(
          getCancelRunsMethod(),
          io.grpc.stub.ServerCalls.asyncUnaryCall(
            new MethodHandlers<
              dev.continuo.v1.CancelRunsRequest,
              dev.continuo.v1.CancelRunsResponse>(
                service, METHODID_CANCEL_RUNS)))
        .addMethod(
          getDescribeRunMethod(),
          io.grpc.stub.ServerCalls.asyncUnaryCall(
            new MethodHandlers<
              dev.continuo.v1.DescribeRunRequest,
              dev.continuo.v1.DescribeRunResponse>(
                service, METHODID_DESCRIBE_RUN)))
        .addMethod(
          getGetUsageMethod(),
          io.grpc.stub.ServerCalls.asyncUnaryCall(
            new MethodHandlers<
              dev.continuo.v1.GetUsageRequest,
              dev.continuo.v1.GetUsageResponse>(
                service, METHODID_GET_USAGE)))
        .addMethod(
          getReadBlobMethod(),
          io.grpc.stub.ServerCalls.asyncServerStreamingCall(
            new MethodHandlers<
              dev.continuo.v1.ReadBlobRequest,
              dev.continuo.v1.ReadBlobResponse>(
                service, METHODID_READ_BLOB)))
        .addMethod(
          getListRunsMethod(),
          io.grpc.stub.ServerCalls.asyncUnaryCall(
            new MethodHandlers<
              dev.continuo.v1.ListRunsRequest,
              dev.continuo.v1.ListRunsResponse>(
                service, METHODID_LIST_RUNS)))
        .addMethod(
          getDeleteRunMethod(),
          io.grpc.stub.ServerCalls.asyncUnaryCall(
            new MethodHandlers<
              dev.continuo.v1.DeleteRunRequest,
              dev.continuo.v1.DeleteRunResponse>(
                service, METHODID_DELETE_RUN)))
        .addMethod(
          getListAgentsMethod(),
          io.grpc.stub.ServerCalls.asyncUnaryCall(
            new MethodHandlers<
              dev.continuo.v1.ListAgentsRequest,
              dev.continuo.v1.ListAgentsResponse>(
                service, METHODID_LIST_AGENTS)))
        .addMethod(
          getGetAnswerMethod(),
          io.grpc.stub.ServerCalls.asyncUnaryCall(
            new MethodHandlers<
              dev.continuo.v1.GetAnswerRequest,
              dev.continuo.v1.GetAnswerResponse>(
                service, METHODID_GET_ANSWER)))
        .addMethod(
          getSaveAnswersMethod(),
          io.grpc.stub.ServerCalls.asyncUnaryCall(
            new MethodHandlers<
              dev.continuo.v1.SaveAnswersRequest,
              dev.continuo.v1.SaveAnswersResponse>(
                service, METHODID_SAVE_ANSWERS)))
        .addMethod(
          getDismissCallsMethod(),
          io.grpc.stub.ServerCalls.asyncUnaryCall(
            new MethodHandlers<
              dev.continuo.v1.DismissCallsRequest,
              dev.continuo.v1.DismissCallsResponse>(
                service, METHODID_DISMISS_CALLS)))
        .addMethod(
          getCreateSessionMethod(),
          io.grpc.stub.ServerCalls.asyncUnaryCall(
            new MethodHandlers<
              dev.continuo.v1.CreateSessionRequest,
              dev.continuo.v1.CreateSessionResponse>(
                service, METHODID_CREATE_SESSION)))
        .addMethod(
          getListSessionsMethod(),
          io.grpc.stub.ServerCalls.asyncUnaryCall(
            new MethodHandlers<
              dev.continuo.v1.ListSessionsRequest,
              dev.continuo.v1.ListSessionsResponse>(
                service, METHODID_LIST_SESSIONS)))
        .addMethod(
          getGetSessionMethod(),
          io.grpc.stub.ServerCalls.asyncUnaryCall(
            new MethodHandlers<
              dev.continuo.v1.GetSessionRequest,
              dev.continuo.v1.GetSessionResponse>(
                service, METHODID_GET_SESSION)))
        .addMethod(
          getDeleteSessionMethod(),
          io.grpc.stub.ServerCalls.asyncUnaryCall(
            new MethodHandlers<
              dev.continuo.v1.DeleteSessionRequest,
              dev.continuo.v1.DeleteSessionResponse>(
                service, METHODID_DELETE_SESSION)))
        .build();
  }

  private static abstract class RunServiceBaseDescriptorSupplier
      implements io.grpc.protobuf.ProtoFileDescriptorSupplier, io.grpc.protobuf.ProtoServiceDescriptorSupplier {
    RunServiceBaseDescriptorSupplier() {}

    @java.lang.Override
    public com.google.protobuf.Descriptors.FileDescriptor getFileDescriptor() {
      return dev.continuo.v1.RunServiceOuterClass.getDescriptor();
    }

    @java.lang.Override
    public com.google.protobuf.Descriptors.ServiceDescriptor getServiceDescriptor() {
      return getFileDescriptor().findServiceByName("RunService");
    }
  }

  private static final class RunServiceFileDescriptorSupplier
      extends RunServiceBaseDescriptorSupplier {
    RunServiceFileDescriptorSupplier() {}
  }

  private static final class RunServiceMethodDescriptorSupplier
      extends RunServiceBaseDescriptorSupplier
      implements io.grpc.protobuf.ProtoMethodDescriptorSupplier {
    private final java.lang.String methodName;

    RunServiceMethodDescriptorSupplier(java.lang.String methodName) {
      this.methodName = methodName;
    }

    @java.lang.Override
    public com.google.protobuf.Descriptors.MethodDescriptor getMethodDescriptor() {
      return getServiceDescriptor().findMethodByName(methodName);
    }
  }

  private static volatile io.grpc.ServiceDescriptor serviceDescriptor;

  public static io.grpc.ServiceDescriptor getServiceDescriptor() {
    io.grpc.ServiceDescriptor result = serviceDescriptor;
    if (result == null) {
      synchronized (RunServiceGrpc.class) {
        result = serviceDescriptor;
        if (result == null) {
          serviceDescriptor = result = io.grpc.ServiceDescriptor.newBuilder(SERVICE_NAME)
              .setSchemaDescriptor(new RunServiceFileDescriptorSupplier())
              .addMethod(getStartRunMethod())
              .addMethod(getPollRunMethod())
              .addMethod(getStreamRunMethod())
              .addMethod(getCancelRunMethod())
              .addMethod(getCancelRunsMethod())
              .addMethod(getDescribeRunMethod())
              .addMethod(getGetUsageMethod())
              .addMethod(getReadBlobMethod())
              .addMethod(getListRunsMethod())
              .addMethod(getDeleteRunMethod())
              .addMethod(getListAgentsMethod())
              .addMethod(getGetAnswerMethod())
              .addMethod(getSaveAnswersMethod())
              .addMethod(getDismissCallsMethod())
              .addMethod(getCreateSessionMethod())
              .addMethod(getListSessionsMethod())
              .addMethod(getGetSessionMethod())
              .addMethod(getDeleteSessionMethod())
              .build();
        }
      }
    }
    return result;
  }
}
