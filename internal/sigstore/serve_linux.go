package sigstore

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"

	"golang.org/x/sys/unix"
)

// Serve is the other side of Carry. It answers until provgate closes standard input, or ends.
func Serve() error {
	control, err := connOf(0)
	if err != nil {
		return fmt.Errorf("only provgate starts this program: %w", err)
	}
	var answering sync.WaitGroup
	defer answering.Wait()
	for {
		conn, err := receive(control)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return errors.Join(err, control.Close())
		}
		answering.Go(func() { reply(conn) })
	}
}

func receive(control *net.UnixConn) (*net.UnixConn, error) {
	rights := make([]byte, unix.CmsgSpace(4))
	_, length, _, _, err := control.ReadMsgUnix(make([]byte, 1), rights)
	if err != nil {
		return nil, err
	}
	messages, err := unix.ParseSocketControlMessage(rights[:length])
	if err != nil || len(messages) != 1 {
		return nil, errors.Join(errors.New("no socket came"), err)
	}
	fds, err := unix.ParseUnixRights(&messages[0])
	if err != nil || len(fds) != 1 {
		return nil, errors.Join(errors.New("no socket came"), err)
	}
	return connOf(fds[0])
}

// reply reports no error: provgate has either stopped listening, or sees that no answer comes.
func reply(conn *net.UnixConn) {
	defer conn.Close()
	var r request
	decoder := json.NewDecoder(conn)
	if decoder.Decode(&r) != nil {
		return
	}
	if r.HasContent {
		r.Content = io.MultiReader(decoder.Buffered(), conn)
	}
	answer := answerAlone(r.Question)
	// provgate sends all of the content before it listens.
	if _, err := io.Copy(io.Discard, conn); err == nil {
		_ = json.NewEncoder(conn).Encode(answer)
	}
}

// answerAlone keeps a signature that makes a library panic from taking other questions with it.
func answerAlone(q Question) (answer Answer) {
	defer func() {
		if cause := recover(); cause != nil {
			answer = Answer{Verdict: Failed, Reason: fmt.Sprintf("%v: panic: %v", ErrUnanswered, cause)}
		}
	}()
	answer, err := Ask(context.Background(), q)
	if err != nil {
		return Answer{Verdict: Failed, Reason: err.Error()}
	}
	return answer
}
