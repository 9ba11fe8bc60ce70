package dev.continuo;

import io.grpc.ChannelCredentials;
import io.grpc.Grpc;
import io.grpc.InsecureChannelCredentials;
import io.grpc.ManagedChannelBuilder;
import io.grpc.Status;
import io.grpc.TlsChannelCredentials;
import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.time.temporal.ChronoUnit;
import java.util.Objects;
import java.util.function.BiConsumer;

/** Settings for a client, from {@link ContinuoClient#builder}. */
public final class ClientBuilder {
  private final String address;
  private String apiKey = "";
  private String tenant = "";
  private Path caFile;
  private Path certFile;
  private Path keyFile;
  private Duration retryFor = Duration.ofMinutes(5);
  private Duration connectFor = Duration.ofSeconds(2);
  private Duration idleLimit = Duration.ofSeconds(45);
  private BiConsumer<Status, Duration> onRetry = (cause, pause) -> {};

  ClientBuilder(String address) {
    this.address = Objects.requireNonNull(address);
  }

  /** Sends this bearer key with every call, unless it is null. Space around it is dropped. */
  public ClientBuilder apiKey(String key) {
    apiKey = key == null ? "" : key.strip();
    return this;
  }

  /** Narrows an operator's key to this tenant, unless it is null. Reading sessions needs it. */
  public ClientBuilder tenant(String name) {
    tenant = name == null ? "" : name.strip();
    return this;
  }

  /** Uses TLS, and trusts the authorities in this PEM file instead of the JVM's. */
  public ClientBuilder caFile(Path file) {
    caFile = Objects.requireNonNull(file);
    return this;
  }

  /** Uses mutual TLS, with the certificate and the PKCS #8 private key in these PEM files. */
  public ClientBuilder identityFiles(Path cert, Path key) {
    certFile = Objects.requireNonNull(cert);
    keyFile = Objects.requireNonNull(key);
    return this;
  }

  /** Sets how long a call keeps retrying without progress. The default is 5 minutes. */
  public ClientBuilder retryFor(Duration limit) {
    retryFor = Objects.requireNonNull(limit);
    return this;
  }

  /**
   * Sets how long to keep trying a server that has never answered, unless the call names a run. The
   * default is 2 seconds, so that a wrong address is a quick error.
   */
  public ClientBuilder connectFor(Duration limit) {
    connectFor = Objects.requireNonNull(limit);
    return this;
  }

  /**
   * Sets how long the server may be silent before its connection counts as dead. The default is 45
   * seconds, which is three heartbeats.
   */
  public ClientBuilder idleLimit(Duration limit) {
    idleLimit = Objects.requireNonNull(limit);
    return this;
  }

  /** Tells {@code observer} of each failed try, and of the pause that follows it. */
  public ClientBuilder onRetry(BiConsumer<Status, Duration> observer) {
    onRetry = Objects.requireNonNull(observer);
    return this;
  }

  /**
   * Checks the settings and reads their files. The client connects on first use.
   *
   * @throws IllegalArgumentException if a setting is wrong
   */
  public ContinuoClient build() {
    if (idleLimit.isNegative() || idleLimit.isZero()) {
      throw new IllegalArgumentException("the idle limit has to be above zero");
    }
    var identity = new Identity(apiKey, tenant);
    Address server = Address.parse(address, caFile != null || certFile != null);
    var channels = channels(server).disableRetry().disableServiceConfigLookUp();
    var policy = new Retry.Policy(retryFor, connectFor, idleLimit, onRetry);
    var connection = new Connection(server, channels, identity, policy);
    return new ContinuoClient(connection, ChronoUnit.CENTURIES.getDuration());
  }

  private ManagedChannelBuilder<?> channels(Address server) {
    ChannelCredentials credentials = server.usesTls() ? tls() : InsecureChannelCredentials.create();
    try {
      return Grpc.newChannelBuilderForAddress(server.host(), server.port(), credentials);
    } catch (RuntimeException e) {
      // gRPC reports a damaged certificate as a want of transports.
      throw server.usesTls()
          ? new IllegalArgumentException("cannot set up TLS: " + e.getMessage(), e)
          : e;
    }
  }

  private ChannelCredentials tls() {
    var tls = TlsChannelCredentials.newBuilder();
    try {
      if (caFile != null) {
        tls.trustManager(pem(caFile, "CERTIFICATE"));
      }
      if (certFile != null) {
        tls.keyManager(pem(certFile, "CERTIFICATE"), pem(keyFile, "PRIVATE KEY"));
      }
    } catch (IOException e) {
      throw new IllegalArgumentException("cannot read a PEM file: " + e, e);
    }
    return tls.build();
  }

  /** Reads a PEM file. TLS would refuse one without the section, but not say which file it is. */
  private static InputStream pem(Path file, String section) throws IOException {
    String text = new String(Files.readAllBytes(file), StandardCharsets.UTF_8);
    int start = text.indexOf("-----BEGIN " + section);
    if (start < 0) {
      throw new IllegalArgumentException(file + " has no `BEGIN " + section + "` section");
    }
    // What comes before it may be a byte order mark, which the JDK does not skip.
    return new ByteArrayInputStream(text.substring(start).getBytes(StandardCharsets.UTF_8));
  }
}
