package dev.continuo;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class SettingsTest {
  @Test
  void addressesAreCompleted() {
    assertEquals(new Address("localhost", 50051, false), Address.parse(" localhost\n", false));
    assertEquals(new Address("my_host", 80, false), Address.parse("my_host:80", false));
    assertEquals(new Address("[::1]", 7, true), Address.parse("[::1]:7", true));
    assertEquals(new Address("localhost", 443, true), Address.parse("HTTPS://localhost/", false));
  }

  @Test
  void badAddressesAreRefusedWithoutBeingRepeated() {
    for (String text :
        List.of("", "7", ":7", "a:b", "a:99999", "a b", "ftp://a", "a/v1", "me:secret@a")) {
      assertRefused("host:port", ContinuoClient.builder(text));
    }
  }

  @Test
  void badSettingsNameTheirCause(@TempDir Path folder) throws Exception {
    assertRefused("API key", ContinuoClient.builder("localhost").apiKey("secret\nkey"));
    assertRefused("tenant", ContinuoClient.builder("localhost").tenant("two\nlines"));
    assertRefused("idle limit", ContinuoClient.builder("localhost").idleLimit(Duration.ZERO));
    Path empty = Files.writeString(folder.resolve("empty.pem"), "secret");
    assertRefused("empty.pem", ContinuoClient.builder("localhost").caFile(empty));
    assertRefused("no.pem", ContinuoClient.builder("localhost").caFile(folder.resolve("no.pem")));
    assertRefused("https://", ContinuoClient.builder("http://localhost").caFile(empty));
  }

  @Test
  void damagedCertificatesAreRefused(@TempDir Path folder) throws Exception {
    String pem = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n";
    Path file = Files.writeString(folder.resolve("ca.pem"), pem);
    assertRefused("cannot set up TLS", ContinuoClient.builder("localhost").caFile(file));
  }

  private static void assertRefused(String cause, ClientBuilder builder) {
    String message = assertThrows(IllegalArgumentException.class, builder::build).getMessage();
    assertTrue(message.contains(cause), message);
    assertFalse(message.contains("secret"));
  }
}
