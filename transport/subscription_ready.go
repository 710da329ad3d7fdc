package transport

// Ready reports whether Next would return without waiting.
func (s *Subscription) Ready() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.queue) > 0 || s.ctx.Err() != nil
}
