package dev.continuo;

import io.grpc.Metadata;

/** The key and the tenant that go with every call. Either may be empty. */
final class Identity {
  private static final Metadata.Key<String> AUTHORIZATION =
      Metadata.Key.of("authorization", Metadata.ASCII_STRING_MARSHALLER);
  private static final Metadata.Key<String> TENANT =
      Metadata.Key.of("continuo-tenant", Metadata.ASCII_STRING_MARSHALLER);

  private final String apiKey;
  private final String tenant;

  Identity(String apiKey, String tenant) {
    this.apiKey = printable("the API key", apiKey);
    this.tenant = printable("the tenant", tenant);
  }

  Metadata headers() {
    var headers = new Metadata();
    if (!apiKey.isEmpty()) {
      headers.put(AUTHORIZATION, "Bearer " + apiKey);
    }
    if (!tenant.isEmpty()) {
      headers.put(TENANT, tenant);
    }
    return headers;
  }

  private static String printable(String subject, String value) {
    if (!value.matches("\\p{Print}*")) {
      throw new IllegalArgumentException(
          subject + " holds a character that is not printable ASCII");
    }
    return value;
  }
}
