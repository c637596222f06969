package mockmodel

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
)

// eventStream returns a function that sends one server-sent event.
func eventStream(w http.ResponseWriter) func(kind string, fields object) {
	w.Header().Set("Content-Type", "text/event-stream")
	return func(kind string, fields object) {
		fields["type"] = kind
		data, _ := json.Marshal(fields) // built here from plain values
		fmt.Fprintf(w, "event: %s\ndata: %s\n\n", kind, data)
		_ = http.NewResponseController(w).Flush() // an agent that hung up needs no more
	}
}

func anthropicMessage(model string, content []any, stop any) object {
	return object{
		"id": "msg_" + rand.Text(), "type": "message", "role": "assistant", "model": model, "content": content,
		"stop_reason": stop, "stop_sequence": nil, "usage": object{"input_tokens": 100, "output_tokens": 1},
	}
}

func streamAnthropic(w http.ResponseWriter, r *http.Request, model string, next reply) {
	send := eventStream(w)
	send("message_start", object{"message": anthropicMessage(model, []any{}, nil)})
	stop := "end_turn"
	if next.tool != "" {
		stop = "tool_use"
		send("content_block_start", object{"index": 0, "content_block": object{
			"type": "tool_use", "id": "toolu_" + rand.Text(), "name": next.tool, "input": object{},
		}})
		send("content_block_delta", object{"index": 0, "delta": object{"type": "input_json_delta", "partial_json": next.input}})
	} else {
		send("content_block_start", object{"index": 0, "content_block": object{"type": "text", "text": ""}})
		for _, chunk := range next.text {
			send("content_block_delta", object{"index": 0, "delta": object{"type": "text_delta", "text": chunk}})
		}
	}
	if next.hang {
		<-r.Context().Done()
		return
	}
	send("content_block_stop", object{"index": 0})
	send("message_delta", object{"usage": object{"output_tokens": 20}, "delta": object{"stop_reason": stop, "stop_sequence": nil}})
	send("message_stop", object{})
}

func streamOpenAI(w http.ResponseWriter, r *http.Request, next reply) {
	send := eventStream(w)
	id := rand.Text()
	send("response.created", object{"response": object{"id": "resp_" + id}})
	var item object
	switch {
	case next.custom:
		item = object{"type": "custom_tool_call", "id": "ctc_" + id, "call_id": "call_" + id, "name": next.tool, "input": next.input}
	case next.tool != "":
		item = object{"type": "function_call", "id": "fc_" + id, "call_id": "call_" + id, "name": next.tool, "arguments": next.input}
	default:
		item = object{"type": "message", "id": "msg_" + id, "role": "assistant", "content": []any{}}
		send("response.output_item.added", object{"output_index": 0, "item": item})
		for _, chunk := range next.text {
			send("response.output_text.delta", object{"item_id": item["id"], "output_index": 0, "content_index": 0, "delta": chunk})
		}
		item["content"] = []any{object{"type": "output_text", "text": strings.Join(next.text, "")}}
	}
	if next.hang {
		<-r.Context().Done()
		return
	}
	send("response.output_item.done", object{"output_index": 0, "item": item})
	send("response.completed", object{"response": object{
		"id": "resp_" + id, "usage": object{"input_tokens": 100, "output_tokens": 20, "total_tokens": 120},
	}})
}
