using System.Net;
using System.Net.Http.Json;
using System.Net.ServerSentEvents;
using System.Text.Json;

/// <summary>The calls that Agent Framework makes on .NET. Every Response and event goes through <see cref="Strict"/>.</summary>
static class WireTests
{
    public static async Task ResumesAfterAnyEvent(string dialect)
    {
        object[] output =
        [
            new { reasoning = "Look it up." },
            new { text = "Let me look." },
            new { function_call = new { name = "weather", arguments = "{}" } },
        ];
        var rig = new Rig([new { output }], dialect);
        var events = await Events(await Create(rig, stream: true));
        var id = events[0].GetProperty("response").GetProperty("id");
        Assert.Equal(Number(events[0]), 0);
        Assert.Equal(Status(events[^1].GetProperty("response")), "completed");

        for (var seen = 1; seen <= events.Count; seen++)
        {
            var url = $"{rig.BaseUrl}/responses/{id}?stream=true&starting_after={Number(events[seen - 1])}";
            Assert.Equal(string.Join('\n', await Events(await rig.Http.GetAsync(url))), string.Join('\n', events[seen..]));
        }
        Assert.Equal(await rig.OnlyText(), "Let me look.");
    }

    public static async Task EveryEndingParses()
    {
        var rig = new Rig([Rig.EndsWith("completed"), Rig.EndsWith(new { incomplete = "max_output_tokens" }), Rig.Fails, Rig.Gated]);
        foreach (var ending in new[] { "completed", "incomplete", "failed", "cancelled" })
        {
            var url = $"{rig.BaseUrl}/responses/{(await Response(await Create(rig, stream: false))).GetProperty("id")}";
            if (ending == "cancelled")
            {
                Assert.That(Status(await Response(await rig.Http.GetAsync(url))) is "queued" or "in_progress");
                Assert.Equal(Status(await Response(await rig.Http.PostAsync($"{url}/cancel", null))), ending);
            }
            var events = await Events(await rig.Http.GetAsync($"{url}?stream=true"));
            Assert.Equal(Status(events[^1].GetProperty("response")), ending);
            Assert.Equal(Status(await Response(await rig.Http.GetAsync(url))), ending);
        }
    }

    public static async Task EveryRecordingParses()
    {
        var shared = Environment.GetEnvironmentVariable("CONTINUO_TEST_SHARED");
        var files = new[] { "recordings", "misread" }.SelectMany(it => Directory.GetFiles($"{shared}/responses/{it}", "*.jsonl")).ToList();
        Assert.Equal(files.Count, 33);
        foreach (var file in files)
        {
            var rig = new Rig([new { events = File.ReadAllLines(file) }]);
            var events = await Events(await Create(rig, stream: true));
            var ending = file.Contains("-error-") ? "failed" : "completed";
            Assert.Equal((file, Status(events[^1].GetProperty("response"))), (file, ending));
            Child.KillAll();
        }
    }

    /// <summary>The SDK repeats a 408, a 429 and most 5xx, whatever <c>x-should-retry</c> says.</summary>
    public static async Task ABilledFailureIsNotRepeated()
    {
        var rig = new Rig([Rig.Fails]);
        rig.Http.DefaultRequestHeaders.Add("User-Agent", "OpenAI/2.8.0 (.NET 10.0.1; Linux)");
        var answer = await rig.Http.PostAsJsonAsync($"{rig.BaseUrl}/responses", new { model = "gpt-5", input = "Hello" });

        Assert.Equal(answer.StatusCode, HttpStatusCode.FailedDependency);
    }

    static async Task<HttpResponseMessage> Create(Rig rig, bool stream)
    {
        var body = JsonContent.Create(new { model = "gpt-5", input = "Hello", background = true, stream });
        var answer = await rig.Http.PostAsync($"{rig.BaseUrl}/responses", body);
        Assert.Equal(answer.RequestMessage!.Headers.TransferEncodingChunked, true);
        Assert.Equal($"{body.Headers.ContentType}", "application/json; charset=utf-8");
        return answer;
    }

    static async Task<JsonElement> Response(HttpResponseMessage answer) =>
        Strict.Response(await answer.EnsureSuccessStatusCode().Content.ReadFromJsonAsync<JsonElement>());

    static async Task<List<JsonElement>> Events(HttpResponseMessage answer)
    {
        var parser = SseParser.Create(await answer.EnsureSuccessStatusCode().Content.ReadAsStreamAsync());
        return [.. parser.Enumerate().Select(it => Parse(it.Data))];
    }

    static JsonElement Parse(string update)
    {
        try
        {
            return Strict.Event(JsonElement.Parse(update));
        }
        catch (Exception error)
        {
            throw new InvalidDataException($".NET would throw on {update}", error);
        }
    }

    static int Number(JsonElement update) => update.GetProperty("sequence_number").GetInt32();

    static string? Status(JsonElement response) => response.GetProperty("status").GetString();
}
