// Starts a response in the background, hangs up, and reads the answer by resuming.
// Restart the service meanwhile, and every word still comes once.
//
//   dotnet run --project examples/dotnet [BASE_URL]

using System.Net;
using System.Net.Http.Json;
using System.Net.ServerSentEvents;
using System.Text.Json;

var responses = $"{args.FirstOrDefault("http://localhost:50051/v1").TrimEnd('/')}/responses";
using var http = new HttpClient();
if (Environment.GetEnvironmentVariable("CONTINUO_API_KEY") is { } key)
{
    http.DefaultRequestHeaders.Authorization = new("Bearer", key);
}

// Without a `model`, the service uses its default.
var body = JsonContent.Create(new { input = "Write a long story.", background = true, stream = true });
var created = await Events(new(HttpMethod.Post, responses) { Content = body }).FirstAsync();

// The connection is closed now. These two values are all that it takes to go on, in any process.
var id = created.GetProperty("response").GetProperty("id").GetString();
var last = created.GetProperty("sequence_number").GetInt32();

for (var idleTries = 0; idleTries < 60; idleTries++)
{
    try
    {
        await foreach (var update in Events(new(HttpMethod.Get, $"{responses}/{id}?stream=true&starting_after={last}")))
        {
            var number = update.GetProperty("sequence_number").GetInt32();
            (last, idleTries) = (number, number > last ? 0 : idleTries);
            switch (update.GetProperty("type").GetString())
            {
                case "response.output_text.delta":
                    Console.Write(update.GetProperty("delta").GetString());
                    break;
                case "response.completed":
                    Console.WriteLine();
                    return 0;
                case "response.incomplete":
                    return Fail(update.GetProperty("response").GetProperty("incomplete_details"));
                case "response.failed":
                    return Fail(update.GetProperty("response").GetProperty("error"));
            }
        }
    }
    catch (Exception error) when (error is IOException
        or HttpRequestException { StatusCode: null or >= HttpStatusCode.InternalServerError })
    {
        // The service is restarting, or the network broke.
    }
    await Task.Delay(TimeSpan.FromSeconds(1));
}
return Fail("the service did not come back");

async IAsyncEnumerable<JsonElement> Events(HttpRequestMessage request)
{
    using var response = await http.SendAsync(request, HttpCompletionOption.ResponseHeadersRead);
    if (!response.IsSuccessStatusCode)
    {
        throw new HttpRequestException(await response.Content.ReadAsStringAsync(), null, response.StatusCode);
    }
    await foreach (var item in SseParser.Create(await response.Content.ReadAsStreamAsync()).EnumerateAsync())
    {
        yield return JsonElement.Parse(item.Data);
    }
}

static int Fail(object cause)
{
    Console.Error.WriteLine($"\nThe answer is unfinished: {cause}");
    return 1;
}
