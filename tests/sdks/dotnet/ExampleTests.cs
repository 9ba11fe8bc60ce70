using System.Diagnostics;

/// <summary>The program in examples/dotnet.</summary>
static class ExampleTests
{
    public static async Task Survives(string signal)
    {
        var rig = new Rig([Rig.Gated]);
        var example = Start(rig);
        var head = new char[20];
        Assert.Equal(await example.StandardOutput.ReadBlockAsync(head), head.Length);

        rig.Restart(signal);
        await rig.OpenGate();

        var rest = await example.StandardOutput.ReadToEndAsync();
        await example.WaitForExitAsync();
        Assert.Equal(new string(head) + rest, await rig.OnlyText() + "\n");
        Assert.Equal(example.ExitCode, 0);
    }

    public static async Task ReportsAFailure()
    {
        var rig = new Rig([Rig.Fails]);
        var example = Start(rig);

        Assert.Equal(await example.StandardOutput.ReadToEndAsync(), "It began well");
        await example.WaitForExitAsync();
        Assert.Equal(example.ExitCode, 1);
    }

    static Process Start(Rig rig) =>
        Child.Start(Environment.ProcessPath!, Path.Join(AppContext.BaseDirectory, "Resume.dll"), rig.BaseUrl);
}
