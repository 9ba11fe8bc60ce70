package dev.continuo;

import io.grpc.ConnectivityState;
import io.grpc.ManagedChannel;
import io.grpc.ManagedChannelBuilder;
import io.grpc.Metadata;
import java.util.ArrayList;
import java.util.List;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;

/** The channel that a client's calls share, and its replacement when it fails or falls silent. */
final class Connection {
  final Address address;
  final Retry.Policy policy;

  /** The calls that are pausing, which closing a channel would not wake. */
  final Set<Scope> sleepers = ConcurrentHashMap.newKeySet();

  /** Whether a server ever shook hands, which tells an outage from a wrong address. */
  volatile boolean hasAnswered;

  private final ManagedChannelBuilder<?> channels;
  private final Identity identity;
  private final List<ManagedChannel> retired = new ArrayList<>();
  private ManagedChannel current;
  private volatile boolean isClosed;

  Connection(
      Address address, ManagedChannelBuilder<?> channels, Identity identity, Retry.Policy policy) {
    this.address = address;
    this.channels = channels;
    this.identity = identity;
    this.policy = policy;
    this.current = channels.build();
  }

  Metadata headers() {
    return identity.headers();
  }

  synchronized ManagedChannel channel() {
    // Left to itself, a channel waits up to two minutes to dial a server that has come back.
    if (current.getState(false) == ConnectivityState.TRANSIENT_FAILURE) {
      replace(current);
    }
    return current;
  }

  /**
   * Sends later calls over a new channel. Of all who notice a bad one, only the first does this.
   */
  synchronized void replace(ManagedChannel channel) {
    if (channel == current && !isClosed) {
      retired.removeIf(ManagedChannel::isTerminated);
      retired.add(current.shutdown());
      current = channels.build();
    }
  }

  boolean isClosed() {
    return isClosed;
  }

  synchronized void close() {
    isClosed = true;
    current.shutdownNow();
    retired.forEach(ManagedChannel::shutdownNow);
    sleepers.forEach(Scope::cancel);
  }
}
