using System.Text.Json;

/// <summary>
/// What OpenAI's .NET SDK throws on, as read from its source. It reads members with the same getters.
/// </summary>
static class Strict
{
    static readonly string[] ResponseStatuses = ["queued", "in_progress", "completed", "incomplete", "failed", "cancelled"];
    static readonly string[] ItemStatuses = ["in_progress", "completed", "incomplete"];

    public static JsonElement Event(JsonElement update)
    {
        Assert.That(update.GetProperty("sequence_number").GetInt32() >= 0);
        Each(update, ["output_index", "content_index", "summary_index"], it => it.GetInt32());
        Each(update, ["item_id", "message"], it => it.GetString());
        Each(update, ["logprobs"], it => it.GetArrayLength());
        Each(update, ["response"], it => Response(it));
        Each(update, ["item"], Item);
        Each(update, ["part"], Part);
        return update;
    }

    public static JsonElement Response(JsonElement response)
    {
        Assert.That(ResponseStatuses.Contains(response.GetProperty("status").GetString()), $"{response} has a known status");
        DateTimeOffset.FromUnixTimeSeconds(response.GetProperty("created_at").GetInt64());
        response.GetProperty("parallel_tool_calls").GetBoolean();
        response.GetProperty("output").EnumerateArray().ToList().ForEach(Item);
        // Without this, Agent Framework gives no continuation token for a poll.
        Assert.That(response.GetProperty("background").GetBoolean());
        if (response.GetProperty("usage") is { ValueKind: not JsonValueKind.Null } usage)
        {
            Each(usage, ["input_tokens", "output_tokens", "total_tokens"], it => it.GetInt32());
        }
        return response;
    }

    static void Item(JsonElement item)
    {
        var type = item.GetProperty("type").GetString();
        if (type is "message" or "reasoning" or "function_call")
        {
            Each(item, ["status"], it => Assert.That(ItemStatuses.Contains(it.GetString()), $"{item} has a known status"));
            Each(item, [type == "message" ? "content" : "summary"], it => it.EnumerateArray().ToList().ForEach(Part));
        }
    }

    static void Part(JsonElement part) => Each(part, ["annotations"], it => it.GetArrayLength());

    /// <summary>Reads those of the members that are there, even if they are null.</summary>
    static void Each(JsonElement parent, string[] names, Action<JsonElement> read)
    {
        foreach (var member in parent.EnumerateObject().Where(it => names.Contains(it.Name)))
        {
            read(member.Value);
        }
    }
}
