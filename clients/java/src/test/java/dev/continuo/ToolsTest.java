package dev.continuo;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.util.List;
import org.junit.jupiter.api.Test;

class ToolsTest {
  record Place(String city) {}

  private final Tools tools =
      Tools.builder()
          .function("echo", "<d>", "{\"z\": 1, \"a\": 2}", Place.class, place -> place)
          .handler("raw", String.class, json -> json)
          .build();

  @Test
  void declaringKeepsTheExtraToolsAsTheyAre() {
    String given = "[{'z':1.0,'seed':12345678901234567890,'user':null}%s]";
    String added =
        ",{'type':'function','name':'echo','description':'<d>','parameters':{'z':1,'a':2}}";
    assertEquals(
        given.formatted(added).replace('\'', '"'),
        tools.declare(given.formatted("").replace('\'', '"')));
  }

  @Test
  void badExtraToolsAreRefused() {
    for (String given : List.of("[", "{}", "null", "[{a: 1}]", "[] []", "1")) {
      assertThrows(IllegalArgumentException.class, () -> tools.declare(given), given);
    }
  }

  @Test
  void approvalOfAnUnknownFunctionIsRefused() {
    assertThrows(IllegalArgumentException.class, Tools.builder().needsApproval("typo")::build);
  }

  @Test
  void resultsAndErrorsReachTheModel() throws Exception {
    assertEquals("{\"city\":\"<Oslo>\"}", tools.call("echo", "{\"city\": \"<Oslo>\"}", "id"));
    assertEquals("{}", tools.call("raw", "", "id"));
    assertTrue(tools.call("echo", "{\"city\": []}", "id").startsWith("Error: invalid arguments: "));
  }
}
