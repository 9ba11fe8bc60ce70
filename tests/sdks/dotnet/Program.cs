// There is no test framework without NuGet.

(string Name, Func<Task> Run)[] tests =
[
    ("the example survives a kill -9", () => ExampleTests.Survives("KILL")),
    ("the example survives a drain", () => ExampleTests.Survives("TERM")),
    ("the example reports a failure", ExampleTests.ReportsAFailure),
    ("a resume after any event gives the rest", () => WireTests.ResumesAfterAnyEvent("openai")),
    ("the same from llama.cpp", () => WireTests.ResumesAfterAnyEvent("llama_cpp")),
    ("polls and every ending can be parsed", WireTests.EveryEndingParses),
    ("every recording can be parsed", WireTests.EveryRecordingParses),
    ("a billed failure has no status that the SDK repeats", WireTests.ABilledFailureIsNotRepeated),
];

var failures = 0;
foreach (var (name, run) in tests)
{
    try
    {
        await Task.Run(run).WaitAsync(TimeSpan.FromMinutes(3));
        Console.WriteLine($"ok: {name}");
    }
    catch (Exception error)
    {
        failures++;
        Console.WriteLine($"FAILED: {name}\n{error}");
    }
    Child.KillAll();
}
return failures;
