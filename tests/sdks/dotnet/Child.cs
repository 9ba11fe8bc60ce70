using System.Collections.Concurrent;
using System.Diagnostics;

/// <summary>A process whose output is read.</summary>
static class Child
{
    static readonly ConcurrentBag<Process> All = [];

    /// <summary>It inherits only .NET's variables, so that no real key, upstream or proxy can reach it.</summary>
    public static Process Start(string program, params string[] arguments)
    {
        var start = new ProcessStartInfo(program, arguments) { RedirectStandardOutput = true };
        foreach (var name in start.Environment.Keys.Where(it => !it.StartsWith("DOTNET_")).ToList())
        {
            start.Environment.Remove(name);
        }
        start.Environment["CONTINUO_LOG"] = "error";
        start.Environment["CONTINUO_API_KEY"] = Rig.Key;
        start.Environment["TMPDIR"] = Path.GetTempPath();
        var process = Process.Start(start)!;
        All.Add(process);
        return process;
    }

    public static void KillAll()
    {
        while (All.TryTake(out var process))
        {
            process.Kill();
            process.WaitForExit();
        }
    }
}
