// Client calls every endpoint of a server with OpenAI's own client, and fails at the first wrong answer.
// Its arguments are the base URL, the key and a sound file. It is a module of its own, to keep that client out of ours.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Panic(err)
	}
	return value
}

func check(ok bool, got ...any) {
	if !ok {
		log.Panicf("got %+v", got)
	}
}

var (
	ctx    = context.Background()
	client = openai.NewClient(option.WithBaseURL(os.Args[1]), option.WithAPIKey(os.Args[2]), option.WithMaxRetries(0))
)

// ask returns an answer, which must be the same when it is streamed.
func ask(request openai.ChatCompletionNewParams) openai.ChatCompletionChoice {
	whole := must(client.Chat.Completions.New(ctx, request))
	request.StreamOptions.IncludeUsage = openai.Bool(true)
	stream := client.Chat.Completions.NewStreaming(ctx, request)
	var sum openai.ChatCompletionAccumulator
	for stream.Next() {
		check(sum.AddChunk(stream.Current()), stream.Current())
	}
	check(stream.Err() == nil && sum.Usage.TotalTokens == whole.Usage.TotalTokens && len(sum.Choices) == len(whole.Choices), stream.Err(), sum)
	for i, a := range whole.Choices {
		b := sum.Choices[i]
		check(a.Message.Content == b.Message.Content && a.FinishReason == b.FinishReason && len(a.Logprobs.Content) == len(b.Logprobs.Content), a, b)
		for j, call := range a.Message.ToolCalls {
			check(call.Function.Arguments == b.Message.ToolCalls[j].Function.Arguments, a, b)
		}
	}
	return whole.Choices[0]
}

func chat() {
	messages := []openai.ChatCompletionMessageParamUnion{openai.SystemMessage("Be brief."), openai.UserMessage("Hello")}
	answer := ask(openai.ChatCompletionNewParams{
		Model: "chat", Messages: messages, Seed: openai.Int(1), N: openai.Int(2), MaxCompletionTokens: openai.Int(8), Logprobs: openai.Bool(true), TopLogprobs: openai.Int(2),
	})
	check(answer.Message.Content != "" && len(answer.Logprobs.Content[0].TopLogprobs) == 2, answer)

	schema := map[string]any{"type": "object", "properties": map[string]any{"on": map[string]any{"type": "boolean"}}, "required": []string{"on"}}
	fits := func(text string) bool {
		var value struct{ On *bool }
		return json.Unmarshal([]byte(text), &value) == nil && value.On != nil
	}
	request := openai.ChatCompletionNewParams{Model: "chat", Messages: messages, Seed: openai.Int(1)}
	request.ResponseFormat.OfJSONSchema = &openai.ResponseFormatJSONSchemaParam{JSONSchema: openai.ResponseFormatJSONSchemaJSONSchemaParam{Name: "lamp", Schema: schema}}
	answer = ask(request)
	check(fits(answer.Message.Content), answer)

	request = openai.ChatCompletionNewParams{
		Model: "chat", Messages: messages, Seed: openai.Int(1),
		Tools:      []openai.ChatCompletionToolUnionParam{openai.ChatCompletionFunctionTool(openai.FunctionDefinitionParam{Name: "lamp", Parameters: schema})},
		ToolChoice: openai.ToolChoiceOptionFunctionToolChoice(openai.ChatCompletionNamedToolChoiceFunctionParam{Name: "lamp"}),
	}
	answer = ask(request)
	call := answer.Message.ToolCalls[0]
	check(answer.FinishReason == "tool_calls" && call.Function.Name == "lamp" && fits(call.Function.Arguments), answer)
	request.Messages = append(messages, answer.Message.ToParam(), openai.ToolMessage("done", call.ID))
	ask(request)
}

func complete() {
	request := openai.CompletionNewParams{Model: "chat", Prompt: openai.CompletionNewParamsPromptUnion{OfString: openai.String("Once")}, Seed: openai.Int(1)}
	whole, text := must(client.Completions.New(ctx, request)), ""
	stream := client.Completions.NewStreaming(ctx, request)
	for stream.Next() {
		text += stream.Current().Choices[0].Text
	}
	check(stream.Err() == nil && text != "" && text == whole.Choices[0].Text, stream.Err(), text, whole)
}

func transcribe() {
	request := func() openai.AudioTranscriptionNewParams {
		return openai.AudioTranscriptionNewParams{Model: "whisper", File: must(os.Open(os.Args[3])), Language: openai.String("de"), Temperature: openai.Float(0)}
	}
	whole, text := must(client.Audio.Transcriptions.New(ctx, request())), ""
	stream := client.Audio.Transcriptions.NewStreaming(ctx, request())
	for stream.Next() {
		text += stream.Current().Delta
	}
	check(stream.Err() == nil && text != "" && text == whole.Text, stream.Err(), text, whole)
	verbose := request()
	verbose.ResponseFormat, verbose.TimestampGranularities = openai.AudioResponseFormatVerboseJSON, []string{"word", "segment"}
	whole = must(client.Audio.Transcriptions.New(ctx, verbose))
	check(len(whole.Segments) > 0 && len(whole.Words) > 0 && whole.Language == "german", whole)
}

func main() {
	check(len(must(client.Models.List(ctx)).Data) > 3 && must(client.Models.Get(ctx, "owner/embed")).ID == "owner/embed")
	chat()
	complete()
	transcribe()

	vectors := must(client.Embeddings.New(ctx, openai.EmbeddingNewParams{
		Model: "owner/embed", Input: openai.EmbeddingNewParamsInputUnion{OfArrayOfStrings: []string{"a cat", "a dog"}}, Dimensions: openai.Int(3),
	}))
	check(len(vectors.Data) == 2 && len(vectors.Data[1].Embedding) == 3 && vectors.Usage.PromptTokens > 0, vectors)

	var ranked struct{ Results []struct{ Index int } }
	err := client.Post(ctx, "rerank", map[string]any{"model": "rerank", "query": "cat", "documents": []string{"a cat", "a dog"}}, &ranked)
	check(err == nil && len(ranked.Results) == 2, err, ranked)

	_, err = client.Models.Get(ctx, "other")
	refusal, ok := errors.AsType[*openai.Error](err)
	check(ok && refusal.StatusCode == 404 && refusal.Code == "model_not_found", err)
	fmt.Println("ok")
}
