// Command conformance makes one call with the client and prints what it saw, for the scenarios
// that all clients share. See ../../conformance/README.md.
package main

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"google.golang.org/genproto/googleapis/rpc/code"
	"google.golang.org/protobuf/types/known/timestamppb"

	continuo "continuo.dev/go"
	pb "continuo.dev/go/continuov1"
)

type options struct {
	Address, Prompt, Agent, Model, Instructions, Target, Tenant string

	ExtraTools json.RawMessage `json:"extra_tools"`

	// Ask is true, or a list of names.
	Ask any

	Items []json.RawMessage

	Streamed, Unstuck, Unanswered bool

	IfBusy         string `json:"if_busy"`
	AfterRunID     string `json:"after_run_id"`
	MaxAttempts    uint32 `json:"max_attempts"`
	DiscardTurn    bool   `json:"discard_turn"`
	Labels         map[string]string
	Deadline       float64
	Approve        *bool
	APIKey         string   `json:"api_key"`
	CAFile         string   `json:"ca_file"`
	CertFile       string   `json:"cert_file"`
	KeyFile        string   `json:"key_file"`
	RetryFor       *float64 `json:"retry_for"`
	IdleLimit      *float64 `json:"idle_limit"`
	SessionID      string   `json:"session_id"`
	RequestID      string   `json:"request_id"`
	PageSize       uint32   `json:"page_size"`
	ReadItems      bool     `json:"read_items"`
	StopAfter      int      `json:"stop_after"`
	InterruptAfter int      `json:"interrupt_after"`
	MaxRounds      int      `json:"max_rounds"`
	SinceMs        *int64   `json:"since_ms"`
	UntilMs        *int64   `json:"until_ms"`
	GroupBy        []string `json:"group_by"`
}

type line map[string]any

type driver struct {
	options
	client *continuo.Client
}

func main() {
	o := options{Address: "localhost:50051"}
	if len(os.Args) != 3 || json.Unmarshal([]byte(os.Args[2]), &o) != nil {
		log.Fatal("usage: driver ACTION OPTIONS")
	}
	if err := perform(os.Args[1], o); err != nil {
		report := describe(err)
		report["message"] = err.Error()
		emit(report)
	}
}

func perform(action string, o options) error {
	settings := []continuo.Option{
		continuo.WithAPIKey(o.APIKey),
		continuo.WithTenant(o.Tenant),
		continuo.WithCAFile(o.CAFile),
		continuo.WithIdentityFiles(o.CertFile, o.KeyFile),
	}
	if o.RetryFor != nil {
		settings = append(settings, continuo.WithRetryFor(seconds(*o.RetryFor)))
	}
	if o.IdleLimit != nil {
		settings = append(settings, continuo.WithIdleLimit(seconds(*o.IdleLimit)))
	}
	client, err := continuo.NewClient(o.Address, settings...)
	if err != nil {
		return err
	}
	defer client.Close()

	ctx := context.Background()
	if o.Deadline > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, seconds(o.Deadline))
		defer cancel()
	}
	return driver{o, client}.act(ctx, action)
}

func (d driver) act(ctx context.Context, action string) error {
	show := func(snapshot *continuo.Snapshot, err error) error {
		if err != nil {
			return err
		}
		return d.show(ctx, snapshot, line{})
	}
	switch action {
	case "run":
		return show(d.client.Run(ctx, d.request()))
	case "wait":
		return show(d.client.Wait(ctx, d.Target))
	case "tools":
		return d.loop(ctx)
	case "stream":
		return d.stream(ctx)
	case "start":
		started, err := d.client.Start(ctx, d.request())
		if err == nil {
			emit(line{"run_id": started.Run.Id, "token": orNull(started.ResumeToken)})
		}
		return err
	case "poll":
		for target := d.Target; ; {
			snapshot, err := d.client.Poll(ctx, target)
			if err := show(snapshot, err); err != nil || snapshot.ResumeToken == "" {
				return err
			}
			target = snapshot.ResumeToken
			time.Sleep(snapshot.RetryAfter)
		}
	case "cancel":
		cancel := d.client.Cancel
		if d.DiscardTurn {
			cancel = d.client.CancelAndDiscard
		}
		run, err := cancel(ctx, d.Target)
		if err == nil {
			emit(summary(run))
		}
		return err
	case "cancel-all":
		count, err := d.client.CancelAll(ctx, d.Labels)
		if err == nil {
			emit(line{"cancelled": count})
		}
		return err
	case "describe":
		return d.describeRun(ctx)
	case "usage":
		return d.usage(ctx)
	case "delete":
		return d.client.Delete(ctx, d.Target)
	case "list":
		filter := &pb.ListRunsRequest{Labels: d.Labels, SessionId: d.SessionID, PageSize: d.PageSize, Unanswered: d.Unanswered}
		filter.StartTime, filter.EndTime = timestamp(d.SinceMs), timestamp(d.UntilMs)
		for run, err := range d.client.List(ctx, filter) {
			if err != nil {
				return err
			}
			emit(summary(run))
		}
		return nil
	case "agents":
		agents, err := d.client.Agents(ctx)
		for _, agent := range agents {
			emit(line{"name": agent.Name})
		}
		return err
	case "history":
		for payload, err := range d.client.History(ctx, d.SessionID) {
			if err != nil {
				return err
			}
			item, err := d.client.Read(ctx, payload)
			if err != nil {
				return err
			}
			emit(line{"item": item})
		}
		return nil
	case "dismiss":
		return d.client.Dismiss(ctx, d.Target)
	case "create-session":
		request := &pb.CreateSessionRequest{SessionId: d.SessionID, Labels: d.Labels}
		for _, item := range d.Items {
			request.Items = append(request.Items, &pb.Input{Kind: &pb.Input_ItemJson{ItemJson: string(item)}})
		}
		session, err := d.client.CreateSession(ctx, request)
		if err == nil {
			emit(line{"session_id": session.Id})
		}
		return err
	case "sessions":
		for session, err := range d.client.Sessions(ctx, &pb.ListSessionsRequest{Labels: d.Labels, PageSize: d.PageSize}) {
			if err != nil {
				return err
			}
			labels := map[string]string{}
			maps.Copy(labels, session.Labels)
			emit(line{"session_id": session.Id, "labels": labels})
		}
		return nil
	case "transcript":
		return d.transcript(ctx)
	case "delete-session":
		return d.client.DeleteSession(ctx, d.SessionID)
	default:
		return fmt.Errorf("no action is named %q", action)
	}
}

func (d driver) request() *continuo.Request {
	request := continuo.Prompt(d.Prompt)
	request.Agent, request.Model, request.Instructions = d.Agent, d.Model, d.Instructions
	request.ExtraToolsJson = string(d.ExtraTools)
	request.SessionId, request.RequestId, request.Labels = d.SessionID, d.RequestID, d.Labels
	request.AfterRunId, request.MaxAttempts = d.AfterRunID, d.MaxAttempts
	request.IfBusy = pb.IfBusy(pb.IfBusy_value["IF_BUSY_"+strings.ToUpper(d.IfBusy)])
	return request
}

func (d driver) transcript(ctx context.Context) error {
	transcript, err := d.client.Transcript(ctx, d.SessionID)
	if err != nil {
		return err
	}
	for _, entry := range transcript.Entries {
		item, err := d.client.Read(ctx, entry.Item)
		if err != nil {
			return err
		}
		emit(line{"item": item, "run_id": entry.RunID, "after_run_id": entry.AfterRunID})
	}
	for _, question := range transcript.Questions {
		items, err := d.readAll(ctx, question.Items)
		if err != nil {
			return err
		}
		emit(line{"question": question.RunId, "items": items})
	}
	return nil
}

func (d driver) readAll(ctx context.Context, payloads []*pb.Payload) (items []json.RawMessage, err error) {
	items = make([]json.RawMessage, len(payloads))
	for i, payload := range payloads {
		if items[i], err = d.client.Read(ctx, payload); err != nil {
			return nil, err
		}
	}
	return items, nil
}

func (d driver) describeRun(ctx context.Context) error {
	description, err := d.client.Describe(ctx, d.Target)
	if err != nil {
		return err
	}
	report := summary(description.Run)
	if report["input"], err = d.readAll(ctx, description.Input); err != nil {
		return err
	}
	if report["settings"], err = d.client.Read(ctx, description.Settings); err != nil {
		return err
	}
	var kinds []string
	for _, event := range description.Timeline {
		kinds = append(kinds, strings.TrimPrefix(event.Kind.String(), "TIMELINE_EVENT_KIND_"))
	}
	report["timeline"], report["tenant"] = kinds, description.Run.Tenant
	report["created_ms"] = description.Run.CreateTime.AsTime().UnixMilli()
	emit(report)
	return nil
}

func (d driver) usage(ctx context.Context) error {
	filter := &pb.GetUsageRequest{Agent: d.Agent, Labels: d.Labels, GroupBy: d.GroupBy}
	filter.StartTime, filter.EndTime = timestamp(d.SinceMs), timestamp(d.UntilMs)
	report, err := d.client.Usage(ctx, filter)
	if err != nil {
		return err
	}
	for _, group := range append(report.Groups, &pb.UsageGroup{Key: map[string]string{}, Totals: report.Total}) {
		totals := group.Totals
		emit(line{"key": group.Key, "runs": totals.Runs, "cancelled": totals.Cancelled, "output_tokens": totals.Usage.GetOutputTokens()})
	}
	return nil
}

func (d driver) stream(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	updates := d.client.Stream(ctx, d.request())
	if d.Target != "" {
		updates = d.client.Resume(ctx, d.Target)
	}
	texts := 0
	for update, err := range updates {
		if err != nil {
			return err
		}
		emitUpdate(update)
		if update.Text() == "" {
			continue
		}
		switch texts++; texts {
		case d.StopAfter:
			return nil
		case d.InterruptAfter:
			time.AfterFunc(200*time.Millisecond, cancel)
		}
	}
	return nil
}

func (d driver) loop(ctx context.Context) error {
	var result *continuo.Snapshot
	var err error
	switch {
	case d.Streamed:
		result, err = d.streamedLoop(ctx)
	case d.Target != "":
		result, err = d.client.WaitWithTools(ctx, d.Target, d.tools())
	default:
		result, err = d.client.RunWithTools(ctx, d.request(), d.tools())
	}
	if err != nil {
		return err
	}
	usage := result.TotalUsage()
	tokens := line{"input_tokens": usage.GetInputTokens(), "output_tokens": usage.GetOutputTokens()}
	return d.show(ctx, result, line{"usage": tokens})
}

func (d driver) streamedLoop(ctx context.Context) (*continuo.Snapshot, error) {
	updates := d.client.StreamWithTools(ctx, d.request(), d.tools())
	if d.Target != "" {
		updates = d.client.ResumeWithTools(ctx, d.Target, d.tools())
	}
	var last *pb.Run
	for update, err := range updates {
		if err != nil {
			return nil, err
		}
		emitUpdate(update)
		last = update.GetSettled()
	}
	return d.client.Poll(ctx, last.GetId())
}

func (d driver) tools() continuo.Tools {
	tools := continuo.Tools{MaxRounds: d.MaxRounds, MaxAttempts: d.MaxAttempts, Functions: []continuo.Function{{
		Name:        "weather",
		Description: "Today's weather",
		Parameters:  `{"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}`,
		Call: continuo.Typed(func(_ context.Context, place struct{ City string }) (string, error) {
			emit(line{"called": "weather", "arguments": line{"city": place.City}})
			return "Sunny in " + place.City, nil
		}),
	}, {
		Name:        "broken",
		Description: "Always fails",
		Parameters:  `{"type": "object", "properties": {}}`,
		Call: continuo.Typed(func(context.Context, struct{}) (string, error) {
			emit(line{"called": "broken", "arguments": line{}})
			return "", errors.New("out of order")
		}),
	}, {
		Name:        "stuck",
		Description: "Takes its time",
		Parameters:  `{"type": "object", "properties": {}}`,
		Call: continuo.Typed(func(ctx context.Context, _ struct{}) (string, error) {
			emit(line{"called": "stuck", "arguments": line{}})
			if !d.Unstuck {
				<-ctx.Done()
			}
			return "Free", ctx.Err()
		}),
	}}}
	tools.AllNeedApproval, _ = d.Ask.(bool)
	names, _ := d.Ask.([]any)
	for i, function := range tools.Functions {
		tools.Functions[i].NeedsApproval = slices.Contains(names, any(function.Name))
	}
	if d.Approve != nil {
		tools.Approve = func(_ context.Context, call continuo.Approval) bool {
			emit(line{"called": "approver", "arguments": line{"name": call.Name}})
			return *d.Approve
		}
	}
	return tools
}

func (d driver) show(ctx context.Context, snapshot *continuo.Snapshot, report line) error {
	maps.Copy(report, summary(snapshot.Run))
	report["text"], report["token"] = snapshot.Text(), orNull(snapshot.ResumeToken)
	if d.ReadItems {
		items := []line{}
		for _, item := range snapshot.Output.GetItems() {
			data, err := d.client.Read(ctx, item.Payload)
			if err != nil {
				return err
			}
			items = append(items, line{"type": item.Type, "size": len(data), "sha256": fmt.Sprintf("%x", sha256.Sum256(data))})
		}
		report["items"] = items
	}
	emit(report)
	return nil
}

func describe(err error) line {
	var (
		failed      *continuo.RunFailedError
		unanswered  *continuo.UnansweredError
		unconfirmed *continuo.StartUnconfirmedError
		unavailable *continuo.UnavailableError
		refused     *continuo.RefusedError
	)
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return line{"error": "deadline"}
	case errors.Is(err, context.Canceled):
		return line{"error": "cancelled"}
	case errors.Is(err, continuo.ErrInvalid):
		return line{"error": "invalid"}
	case errors.As(err, &failed):
		report := summary(failed.Run)
		report["error"], report["text"] = "run_failed", failed.Text()
		report["reason"] = orNull(failed.Run.GetFailure().GetReason())
		return report
	case errors.As(err, &unanswered):
		return line{"error": "unanswered", "run_id": unanswered.Run.Id}
	case errors.As(err, &unconfirmed):
		return line{"error": "start_unconfirmed", "request_id": unconfirmed.RequestID}
	case errors.As(err, &unavailable):
		return line{"error": "unavailable", "resume": orNull(unavailable.Resume)}
	case errors.As(err, &refused):
		return line{"error": "refused", "code": code.Code(refused.Code).String(), "reason": orNull(refused.Reason)}
	default:
		log.Fatal(err)
		return nil
	}
}

func summary(run *pb.Run) line {
	return line{"run_id": run.GetId(), "state": strings.TrimPrefix(run.GetState().String(), "RUN_STATE_")}
}

var stdout sync.Mutex

func emit(report line) {
	stdout.Lock()
	defer stdout.Unlock()
	if err := json.NewEncoder(os.Stdout).Encode(report); err != nil {
		log.Fatal(err)
	}
}

func emitUpdate(update continuo.Update) {
	emit(line{"sequence": update.Sequence, "text": update.Text(), "token": orNull(update.ResumeToken)})
}

func orNull(text string) any {
	if text == "" {
		return nil
	}
	return text
}

func timestamp(epochMs *int64) *timestamppb.Timestamp {
	if epochMs == nil {
		return nil
	}
	return timestamppb.New(time.UnixMilli(*epochMs))
}

func seconds(count float64) time.Duration {
	return time.Duration(count * float64(time.Second))
}
