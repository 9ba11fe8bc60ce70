using System.Diagnostics;
using System.Net.Http.Json;
using System.Text.Json;
using System.Text.RegularExpressions;

/// <summary>The real binary, as a service with one tenant in front of a simulator.</summary>
sealed class Rig
{
    public const string Key = "the-right-key";

    readonly string folder = Directory.CreateTempSubdirectory().FullName;
    readonly string simulator;
    string address = "127.0.0.1:0";
    Process service;

    public Rig(object[] replies, string dialect = "openai")
    {
        File.WriteAllText($"{folder}/script.json", JsonSerializer.Serialize(new { dialect, replies }));
        File.WriteAllText($"{folder}/continuo.toml", """tenants.team.keys = [{ env = "CONTINUO_API_KEY" }]""");
        (_, simulator) = Launch("simulate", "--listen=127.0.0.1:0", $"--script={folder}/script.json");
        (service, address) = Serve();
    }

    public HttpClient Http { get; } = new() { DefaultRequestHeaders = { Authorization = new("Bearer", Key) } };

    public string BaseUrl => $"http://{address}/v1";

    /// <summary>Forty words, with a wait at the gate after ten.</summary>
    public static object Gated => new
    {
        output = new[] { new { words = 40 } },
        gates = new[] { new { name = "gate", at = new { deltas = 10 } } },
    };

    public static object EndsWith(object ending) => new { output = new[] { new { text = "It began well" } }, ending };

    public static object Fails => EndsWith(new { failed = new { code = "server_error" } });

    public void Restart(string signal)
    {
        Child.Start("/bin/sh", "-c", $"kill -{signal} {service.Id}");
        service.WaitForExit();
        (service, address) = Serve();
    }

    public Task OpenGate() => Http.PostAsync($"http://{simulator}/simulator/gates/gate/open", null);

    /// <summary>The whole text of the one response, which shows that it was billed once.</summary>
    public async Task<string> OnlyText()
    {
        var responses = await Http.GetFromJsonAsync<JsonElement[]>($"http://{simulator}/simulator/responses");
        Assert.Equal(responses!.Length, 1);
        return responses[0].GetProperty("text").GetString()!;
    }

    (Process, string) Serve() => Launch(
        "serve",
        $"--listen={address}",
        $"--base-url=http://{simulator}/v1",
        $"--store={folder}/store",
        $"--config={folder}/continuo.toml",
        "--model=simulated",
        "--min-free-space=32MiB");

    static (Process, string Address) Launch(params string[] arguments)
    {
        var process = Child.Start(Environment.GetEnvironmentVariable("CONTINUO_TEST_BINARY")!, arguments);
        var address = Regex.Match(process.StandardOutput.ReadLine() ?? "", @"127\.0\.0\.1:\d+");
        Assert.That(address.Success, $"continuo {arguments[0]} starts");
        return (process, address.Value);
    }
}
